"""A person at the HTTP API: over a socket when given a URL, or else through Django's test client."""

import json
import uuid
from collections import deque

import httpx
from django.test import Client

from chat_stream.protocol import Fold, text_of


def user_message(text, *parts, id=None):
    return {"id": id or uuid.uuid4().hex, "role": "user", "parts": [*parts, {"type": "text", "text": text}]}


class Reply:
    """Any response. A stream is read only as far as it is asked for."""

    def __init__(self, status, headers, pieces, close):
        self.status, self.headers, self.close = status, headers, close
        self.chunks, self.ids, self.heartbeats, self.done = [], [], 0, False
        self._pieces, self._unread = iter(pieces), b""
        self._frames = deque()

    @property
    def content(self):
        self._unread += b"".join(self._pieces)
        return self._unread

    def json(self):
        return json.loads(self.content)

    @property
    def refusal(self):
        return self.status, self.json()["error"]["code"]

    def _next_frame(self):
        while not self._frames:
            if (piece := next(self._pieces, None)) is None:
                return False
            *whole, self._unread = (self._unread + piece).split(b"\n\n")
            self._frames.extend(whole)
        frame = self._frames.popleft()
        fields = dict(line.split(": ", 1) for line in frame.decode().split("\n"))
        if "data" not in fields:
            self.heartbeats += 1
        elif fields["data"] == "[DONE]":
            self.done = True
        else:
            self.chunks.append(json.loads(fields["data"]))
            self.ids.append(int(fields["id"]) if "id" in fields else None)
        return True

    def until(self, kind=None, text=None):
        """Read up to the next chunk of this type, or until the answer holds this text."""
        assert self.status == 200, self.content
        seen = len(self.chunks)
        while not (
            text in self.text if text else len(self.chunks) > seen and self.chunks[-1]["type"] == kind
        ):
            assert self._next_frame(), f"The stream ended after {self.types}."
        return self

    def read(self):
        assert self.status == 200, self.content
        while self._next_frame():
            pass
        self.close()
        return self

    @property
    def types(self):
        return [chunk["type"] for chunk in self.chunks]

    def of(self, kind):
        return [chunk for chunk in self.chunks if chunk["type"] == kind]

    @property
    def text(self):
        return "".join(chunk["delta"] for chunk in self.of("text-delta"))

    @property
    def message(self):
        fold = Fold()
        for chunk in self.chunks:
            fold.apply(chunk)
        return fold.message


class Visitor:
    def __init__(self, url=None, api="/api/lab", *, name=None):
        self.url, self.api, self.chat = url, api, uuid.uuid4().hex
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        self.http = (
            httpx.Client(timeout=40, limits=limits, verify=False) if url else Client(enforce_csrf_checks=True)
        )
        self.request("GET", f"/sign-in/{name}" if name else api).content  # noqa: B018

    @property
    def csrf_token(self):
        cookie = self.http.cookies.get("csrftoken", "")
        return getattr(cookie, "value", cookie)

    def request(self, method, path, body=None, *, headers=None, url=None):
        """`body` is JSON, or bytes. `url` names another worker of the same site."""
        content = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"X-CSRFToken": self.csrf_token, "Content-Type": "application/json", **(headers or {})}
        if self.url:
            request = self.http.build_request(
                method, (url or self.url) + path, content=content, headers=headers
            )
            response = self.http.send(request, stream=True)
            return Reply(response.status_code, response.headers, response.iter_bytes(), response.close)
        response = self.http.generic(method, path, content, headers.pop("Content-Type"), headers=headers)
        pieces = response.streaming_content if response.streaming else [response.content]
        return Reply(response.status_code, response.headers, pieces, response.close)

    def route(self, method, tail, body=None, **options):
        return self.request(method, f"{self.api}/{self.chat}/{tail}", body, **options)

    def post(self, message, *, headers=None, url=None, **fields):
        body = {"id": self.chat, "messages": [message], **fields}
        return self.request("POST", self.api, body, headers=headers, url=url)

    def send(self, text, *parts, id=None, **options):
        return self.post(user_message(text, *parts, id=id), **options)

    def answer(self, message, *, call=0, changes, **options):
        """Post an assistant message back with one of its tool parts changed."""
        message = json.loads(json.dumps(message))
        [part for part in message["parts"] if "toolCallId" in part][call].update(changes)
        return self.post(message, messageId=message["id"], **options)

    def decide(self, message, approved=True, *, call=0, reason=None, changes=None, **options):
        part = [part for part in message["parts"] if "toolCallId" in part][call]
        approval = {"id": part["approval"]["id"], "approved": approved, "reason": reason}
        changes = {"state": "approval-responded", "approval": approval, **(changes or {})}
        return self.answer(message, call=call, changes=changes, **options)

    def resume(self, after=None, **options):
        headers = {} if after is None else {"Last-Event-ID": str(after)}
        return self.route("GET", "stream", headers=headers, **options)

    def stop(self, **options):
        return self.route("POST", "stop", **options).json()

    def history(self, **options):
        return self.route("GET", "messages", **options).json()

    def texts(self):
        return [text_of(message["parts"]) for message in self.history()]
