"""Uploading and serving attachments."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _

from chat_stream.engine.files import IMAGE_TYPES, MEDIA_TYPES
from chat_stream.models import Attachment
from chat_stream.runtime import attachments
from chat_stream.store import chats, files, intake
from chat_stream.views import bodies
from chat_stream.views.api import ApiView, json_response


def file_response(attachment: Attachment) -> HttpResponse:
    """Serve a file so that a browser cannot run it, whatever it holds."""
    content = files.content_of(attachment)
    if content is None:
        raise chats.not_found()
    media_type = attachment.media_type
    if media_type.startswith("text/"):
        media_type = "text/plain; charset=utf-8"
    elif media_type not in MEDIA_TYPES:
        media_type = intake.BINARY
    headers = {
        "Content-Disposition": content_disposition_header(media_type not in IMAGE_TYPES, attachment.filename),
        "Content-Security-Policy": "default-src 'none'; sandbox",
        "X-Content-Type-Options": "nosniff",
    }
    return HttpResponse(content, content_type=media_type, headers=headers)


class Upload(ApiView):
    def post(self, request: HttpRequest) -> HttpResponse:
        sent = request.FILES.getlist("file")
        if len(sent) != 1:
            raise bodies.invalid(_("Send one file, as the multipart field `file`."))
        name = sent[0].name or ""
        intake.check_size(intake.rules_of(self.assistant), name, sent[0].size or 0)
        [file] = attachments.examine([(name, sent[0].read())], self.assistant)
        part = files.as_part(files.upload(file, self.owner))
        return json_response(
            self.profile().message({"role": "user", "parts": [part]})["parts"][0], status=201
        )


class Download(ApiView):
    def get(self, request: HttpRequest, file_id: str) -> HttpResponse:
        attachment = files.find(self.owner, UUID(file_id))
        if not attachment or (attachment.chat and attachment.chat.assistant != self.assistant.name):
            raise chats.not_found()
        return file_response(attachment)
