import os
from functools import partial
from shutil import copyfileobj
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from chat_stream.management.users import find_user
from chat_stream.privacy import export_user


class Command(BaseCommand):
    help = "Write a ZIP archive of a user's chats, files, decisions and usage."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("username", help="The value of the user model's USERNAME_FIELD.")
        parser.add_argument("path", help="The archive to create. Only its owner may read it.")

    def handle(self, *args: Any, username: str, path: str, **options: Any) -> None:
        with export_user(find_user(username)) as archive:
            try:
                with open(path, "xb", opener=partial(os.open, mode=0o600)) as file:
                    copyfileobj(archive, file)
            except OSError as error:
                raise CommandError(f"Cannot write {path}: {error.strerror}.") from None
        if options["verbosity"]:
            self.stdout.write(f"Wrote {path}.")
