import re
from argparse import ArgumentParser
from collections.abc import Iterable
from itertools import dropwhile
from secrets import token_hex
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ObjectDoesNotExist
from django.core.management.base import BaseCommand, CommandError
from django.utils.text import Truncator

from chat_stream import generation
from chat_stream.assistants import Assistant, get_assistant, registry
from chat_stream.errors import ChatError
from chat_stream.models import ApprovalRequest, Chat
from chat_stream.protocol import Json, dumps
from chat_stream.store import chats
from chat_stream.store.owners import Owner

CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""What could move the cursor, begin an escape sequence or reorder a line."""
RESULT_CHARS = 300


def printable(text: str) -> str:
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


class Command(BaseCommand):
    help = "Chat with an assistant in the terminal. Ctrl-C stops an answer, and Ctrl-D leaves."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("assistant", nargs="?", help="Its name. Not needed if the site has only one.")
        parser.add_argument("--user", help="The username to chat as. By default, a new guest.")
        parser.add_argument("--chat", help="The id of one of that user's chats, to carry on.")

    def handle(self, *args: Any, **options: Any) -> None:
        self._assistant = _assistant(options["assistant"])
        self._user = _user(options["user"]) if options["user"] else None
        self._chat = self._open(options["chat"])
        self._mid_line = False
        self._note(f"Chat {self._chat.key} with {self._assistant.name}. Ctrl-D leaves.")
        try:
            while True:
                self._settle_approvals()
                if text := input("> ").strip():
                    self._ask(text)
        except (EOFError, KeyboardInterrupt):
            self.stdout.write("")

    def _open(self, key: str | None) -> Chat:
        name = self._assistant.name
        if not self._user and (key or not self._assistant.allow_guests):
            raise CommandError("Say who is chatting, with --user.")
        owner = Owner.for_user(self._user) if self._user else Owner.for_guest(token_hex(16))
        if not key:
            return Chat(assistant=name, owner=owner.key, user=self._user, key=token_hex(8))
        if chat := chats.find(name, owner, key):
            return chat
        raise CommandError(f"{self._user} has no chat {key!r} with {name}.")

    def _ask(self, text: str) -> None:
        try:
            answer = generation.ask(self._assistant, text, chat=self._chat)
        except ChatError as error:
            self._note(error.message, self.style.ERROR)
        else:
            self._follow(answer, answer.chunks(7))

    def _settle_approvals(self) -> None:
        pending = ApprovalRequest.objects.filter(
            message__chat__in=chats.owned(self._assistant.name, Owner.of(self._chat)),
            message__chat__key=self._chat.key,
            state=ApprovalRequest.State.PENDING,
        )
        while approval := pending.order_by("pk").first():
            self._note(f"Needs approval: {approval.tool_name} {approval.arguments}", self.style.WARNING)
            approved = input(f"{_one_line(approval.prompt) or 'Allow this?'} [y/N] ").strip().lower()
            try:
                answer = generation.decide(approval, approved=approved in ("y", "yes"), by=self._user)
            except ChatError as error:
                self._note(error.message, self.style.ERROR)
                return
            # The stream begins with the message as it stood, which has been shown.
            self._follow(
                answer, dropwhile(lambda chunk: chunk["type"] != "message-metadata", answer.chunks(7))
            )

    def _follow(self, answer: generation.Answer, chunks: Iterable[Json]) -> None:
        try:
            for chunk in chunks:
                self._show(chunk)
        except KeyboardInterrupt:
            answer.stop()
            self._mid_line = True  # The terminal has echoed "^C".
            self._note("Stopped.")
        self._end_line()

    def _show(self, chunk: Json) -> None:
        match chunk["type"]:
            case "text-delta" | "reasoning-delta" as kind:
                style = self.style.HTTP_NOT_MODIFIED if kind == "reasoning-delta" else None
                self.stdout.write(printable(chunk["delta"]), style, ending="")
                self.stdout.flush()
                self._mid_line = not chunk["delta"].endswith("\n")
            case "text-end" | "reasoning-end":
                self._end_line()
            case "tool-input-available":
                self._note(f"-> {chunk['toolName']} {dumps(chunk['input']).decode()}")
            case "tool-output-available":
                mark = ".." if chunk.get("preliminary") else "<-"
                self._note(f"{mark} {Truncator(dumps(chunk['output']).decode()).chars(RESULT_CHARS)}")
            case "tool-output-denied":
                self._note("<- Denied.")
            case "tool-input-error" | "tool-output-error" | "error":
                self._note(chunk["errorText"], self.style.ERROR)
            case "source-url" | "source-document":
                self._note(f"Source: {chunk.get('title', '')} {chunk.get('url', '')}")
            case "file":
                self._note(f"File: {chunk['url']}")
            case "abort":
                self._note("Stopped.")

    def _note(self, text: str, style: Any = None) -> None:
        self._end_line()
        self.stdout.write(_one_line(text), style or self.style.HTTP_INFO)

    def _end_line(self) -> None:
        if self._mid_line:
            self.stdout.write("")
            self._mid_line = False


def _one_line(text: str) -> str:
    return printable(text.strip()).replace("\n", r"\n")


def _assistant(name: str | None) -> type[Assistant]:
    if name is None and len(registry) != 1:
        raise CommandError(f"Name an assistant. Known assistants: {', '.join(sorted(registry)) or 'none'}.")
    try:
        return get_assistant(name or next(iter(registry)))
    except LookupError as error:
        raise CommandError(error) from None


def _user(username: str) -> Any:
    try:
        return get_user_model()._default_manager.get_by_natural_key(username)
    except ObjectDoesNotExist:
        raise CommandError(f"There is no user {username!r}.") from None
