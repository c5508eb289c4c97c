from datetime import timedelta
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from chat_stream.conf import conf
from chat_stream.privacy import apply_retention

MAX_DAYS = 36_500


class Command(BaseCommand):
    help = "Delete idle chats, old chunk logs, unsent uploads and spent quota meters."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--days", type=int, help="Delete chats idle this long. Default: CHAT_RETENTION.")

    def handle(self, *args: Any, days: int | None, **options: Any) -> None:
        if days is not None and not 1 <= days <= MAX_DAYS:
            raise CommandError(f"--days must be from 1 to {MAX_DAYS}, not {days}.")
        age = conf().CHAT_RETENTION if days is None else timedelta(days=days)
        count = apply_retention(age)
        if options["verbosity"]:
            kept = "All chats are kept: set CHAT_RETENTION or pass --days."
            self.stdout.write(f"Chats deleted: {count}." if age else kept)
