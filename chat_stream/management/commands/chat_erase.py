from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from chat_stream.management.users import find_user
from chat_stream.privacy import erase_user


class Command(BaseCommand):
    help = "Erase a user's chats and files, and take their name off all else. Their account stays."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("username", help="The value of the user model's USERNAME_FIELD.")
        parser.add_argument(
            "--noinput", "--no-input", action="store_false", dest="interactive", help="Do not ask first."
        )

    def handle(self, *args: Any, username: str, interactive: bool, **options: Any) -> None:
        user = find_user(username)
        if interactive and not _confirm(f"Erase the chat data of {username} for good? Type 'yes' to go on: "):
            raise CommandError("Nothing was erased. Answer 'yes', or pass --no-input.")
        count = erase_user(user)
        if options["verbosity"]:
            self.stdout.write(f"Erased the chat data of {username}. Chats deleted: {count}.")


def _confirm(question: str) -> bool:
    try:
        return input(question) == "yes"
    except EOFError:
        return False
