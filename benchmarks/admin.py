"""Time each admin page, search and filter over a million messages.

    python -m benchmarks.admin                                     # a temporary SQLite file
    DATABASE_URL=postgres://127.0.0.1/postgres python -m benchmarks.admin

It makes a database of its own, and drops it afterwards unless given --keep. Requests go through Django's test
client and the demo's middleware, so a time holds the queries and the rendering but no network.
"""

import argparse
import os
import random
import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta
from itertools import count

import django
from django.apps import apps
from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext

from chat_stream.protocol import dumps

TURNS_PER_CHAT = 5
CHATS_PER_USER = 10
CHATS_PER_INSERT = 2_000
DAYS = 180
MODELS = ["openai/gpt-4o-mini"] * 6 + ["anthropic/claude-haiku-4-5"] * 3 + ["gemini/gemini-2.5-flash"]
STATUSES = ["completed"] * 95 + ["stopped"] * 3 + ["failed", "interrupted"]
VOCABULARIES = [
    *["my order of the teapot has not arrived could you please check where it is and refund delivery"] * 4,
    "мой заказ ещё не пришёл проверьте пожалуйста где он и верните деньги за доставку",
    "我的 订单 还 没有 到 请 查 一下 它 在 哪里 并 退款",
]
RARE = "Quokka Жираф 长颈鹿"
"""In one old message, so that a search for any of them reads every row."""
TRIGRAM_INDEX = """
    CREATE EXTENSION IF NOT EXISTS pg_trgm;
    CREATE INDEX IF NOT EXISTS chat_stream_search ON chat_stream_message USING gin (text gin_trgm_ops)
"""


def model(name):
    return apps.get_model("auth" if name == "User" else "chat_stream", name)


def insert(name, rows):
    """The ORM would take most of the benchmark's time to write this many rows."""
    if not rows:
        return
    meta, quote = model(name)._meta, connection.ops.quote_name
    absent = [field for field in meta.concrete_fields if field.attname not in rows[0]]
    columns = ", ".join(map(quote, [*rows[0], *(field.column for field in absent)]))
    defaults = [field.get_db_prep_save(field.get_default(), connection) for field in absent]
    values = [(*row.values(), *defaults) for row in rows]
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with cursor.copy(f"COPY {meta.db_table} ({columns}) FROM STDIN") as copy:
                for row in values:
                    copy.write_row(row)
        else:
            marks = ", ".join(["%s"] * len(values[0]))
            cursor.executemany(f"INSERT INTO {meta.db_table} ({columns}) VALUES ({marks})", values)


class History:
    """Makes the rows of a busy site's last half year, oldest first."""

    def __init__(self, chats):
        self.chats, self.users = chats, max(chats // CHATS_PER_USER, 1)
        self.random, self.turns, self.now = random.Random(0), count(1), datetime.now(UTC)

    def write(self):
        names = [f"customer{number}" for number in range(1, self.users + 1)]
        insert(
            "User", [{"id": n, "username": u, "email": f"{u}@example.com"} for n, u in enumerate(names, 1)]
        )
        for first in range(1, self.chats + 1, CHATS_PER_INSERT):
            self.rows = {name: [] for name in ("Chat", "Message", "Run", "ModelCall", "ApprovalRequest")}
            for number in range(first, min(first + CHATS_PER_INSERT, self.chats + 1)):
                self.add_chat(number)
            with transaction.atomic():
                for name, rows in self.rows.items():
                    insert(name, rows)
        model("Message").objects.filter(pk=1).update(text=RARE)
        if connection.vendor == "postgresql":
            # Autovacuum would have done this on a site that grew to this size.
            connection.cursor().execute("VACUUM ANALYZE")

    def add(self, table, **row):
        self.rows[table].append(row)

    def add_chat(self, chat):
        self.began = self.now - timedelta(days=DAYS * (1 - chat / self.chats), minutes=1)
        self.when = connection.ops.adapt_datetimefield_value(self.began)
        self.words = self.random.choice(VOCABULARIES).split()
        self.user = self.random.randint(1, self.users)
        self.assistant = "support" if chat % 5 else "sales"
        self.model = self.random.choice(MODELS)
        owner = {"owner": f"user:{self.user}", "user_id": self.user, "assistant": self.assistant}
        times = {"created_at": self.when, "updated_at": self.when}
        self.add("Chat", id=chat, key=f"chat-{chat}", title=self.say(6), **owner, **times)
        for position in range(0, TURNS_PER_CHAT * 2, 2):
            turn, status = next(self.turns), self.random.choice(STATUSES)
            question = self.add_message(2 * turn - 1, chat, position, "user", self.say(15), "completed")
            self.add_message(2 * turn, chat, position + 1, "assistant", self.say(80), status)
            self.add_run(turn, chat, status, question)
        if chat % 20 == 0:
            self.add_approval(2 * turn, pending=chat > self.chats * 0.99)

    def say(self, length):
        return " ".join(self.random.choices(self.words, k=length))

    def add_message(self, pk, chat, position, role, text, status):
        parts = [{"type": "text", "text": text, "state": "done"}]
        content = dumps({"id": f"m{pk}", "role": role, "metadata": {"status": status}, "parts": parts})
        rated = role == "assistant" and self.random.random() < 0.02
        place = {"chat_id": chat, "parent_id": pk - 1 if position else None, "position": position}
        said = {"role": role, "status": status, "content": content.decode(), "text": text}
        feedback = self.random.choice([1, 1, -1]) if rated else None
        self.add("Message", id=pk, key=f"m{pk}", feedback=feedback, created_at=self.when, **place, **said)
        return text

    def add_run(self, pk, chat, status, question):
        sent, wait = self.random.randint(200, 4000), self.random.randint(200, 900)
        cost, took = f"{sent * 2e-7:.10f}", wait + self.random.randint(500, 4000)
        error = "ModelError: The provider is overloaded." if status == "failed" else ""
        tokens = {"inputTokens": sent, "outputTokens": 120, "cachedTokens": 0, "reasoningTokens": 0}
        call = {
            "kind": "model",
            "model": self.model,
            "usage": {**tokens, "cost": cost, "estimated": False},
            "startedAt": self.began.timestamp(),
            "durationMs": took,
            "firstTokenMs": wait,
            "request": {"instructions": self.say(40), "messages": [{"role": "user", "content": question}]},
        }
        self.add(
            "Run",
            id=pk,
            chat_id=chat,
            message_id=2 * pk,
            status=status,
            trigger="message",
            context="{}",
            first_seq=pk,
            fresh_seq=pk,
            trace=dumps([call]).decode(),
            error=error,
            renewed_at=self.when,
            started_at=self.when,
            ended_at=self.when,
        )
        self.add(
            "ModelCall",
            id=pk,
            run_id=pk,
            user_id=self.user,
            assistant=self.assistant,
            model=self.model,
            input_tokens=sent,
            output_tokens=120,
            cached_tokens=0,
            reasoning_tokens=0,
            cost=cost,
            estimated=status == "stopped",
            failed=bool(error),
            first_token_ms=wait,
            duration_ms=took,
            created_at=self.when,
        )

    def add_approval(self, message, *, pending):
        expires = connection.ops.adapt_datetimefield_value(self.began + timedelta(days=7))
        self.add(
            "ApprovalRequest",
            id=message,
            key=f"a{message}",
            message_id=message,
            tool_name="refund_order",
            arguments='{"order_id":1}',
            prompt="Refund order 1?",
            permission="shop.add_refund",
            state="pending" if pending else "approved",
            created_at=self.when,
            expires_at=expires,
        )


def pages(chats):
    today = datetime.now(UTC).date()
    old_week = f"since={today - timedelta(100)}&until={today - timedelta(94)}"
    shared = ["", "user=7", "assistant=sales", f"model={MODELS[-1]}", old_week, "q=customer77"]
    judged = ["feedback=-1", f"p={max(chats // 100, 1)}"]
    searches = [f"q={word}" for word in ("teapot", "ЗАКАЗ", "teapot+refund", *RARE.upper().split())]
    queries = {
        "chat": [*shared, *judged, "status=failed", "status=completed", "status=paused", *searches],
        "run": [*shared, *judged, "status__exact=failed", "status__exact=streaming", "q=overloaded"],
        "approvalrequest": ["", "state=any", "state=any&q=refund"],
        "modelcall": [*shared, "failed__exact=1", f"since={today - timedelta(364)}"],
    }
    lists = [f"{name}/?{query}".rstrip("?") for name, each in queries.items() for query in each]
    approval = model("ApprovalRequest").objects.latest("pk").pk
    details = [f"chat/{chats}/change/", f"chat/{chats}/delete/", "run/1/change/", "modelcall/export/"]
    ours = [*lists, *details, f"approvalrequest/{approval}/change/"]
    return [*(f"chat_stream/{page}" for page in ours), "auth/user/7/delete/"]


def measure(client, page, repeats):
    times = []
    for _ in range(repeats + 1):
        connection.queries_log.clear()
        with CaptureQueriesContext(connection) as queries:
            began = time.perf_counter()
            response = client.get(f"/admin/{page}")
            times.append(time.perf_counter() - began)
        assert response.status_code == 200, (page, response.status_code)
    # The first request only warms the caches.
    return statistics.median(times[1:]) * 1000, len(queries)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--messages", type=int, default=1_000_000, help="at least 1000")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="time the pages whose address holds this")
    parser.add_argument("--trigrams", action="store_true", help="add the index in docs/admin.md (PostgreSQL)")
    parser.add_argument("--keep", action="store_true", help="keep the database, and use one that was kept")
    options = parser.parse_args()
    if options.messages < 1000 or options.repeats < 1:
        parser.error("--messages must be at least 1000, and --repeats at least 1.")
    chats = options.messages // (2 * TURNS_PER_CHAT)

    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "project.settings")
    django.setup()
    if options.trigrams and connection.vendor != "postgresql":
        parser.error("--trigrams needs a PostgreSQL DATABASE_URL.")
    name = f"chat_stream_admin_benchmark_{chats}"
    is_file = connection.vendor == "sqlite"
    connection.settings_dict["TEST"]["NAME"] = os.path.join(tempfile.gettempdir(), name) if is_file else name
    original = connection.settings_dict["NAME"]
    connection.creation.create_test_db(verbosity=0, autoclobber=True, keepdb=options.keep, serialize=False)
    try:
        if not model("Chat").objects.exists():
            History(chats).write()
        if options.trigrams:
            connection.cursor().execute(TRIGRAM_INDEX)
        powers = {"username": "staff", "is_staff": True, "is_superuser": True}
        client = Client(SERVER_NAME="localhost")
        client.force_login(model("User").objects.get_or_create(pk=chats + 1, defaults=powers)[0])
        print(f"{connection.display_name}, {model('Message').objects.count():,} messages\n")
        print("| Page | Median ms | Queries |\n|---|--:|--:|")
        for page in pages(chats):
            if options.only in page:
                ms, queries = measure(client, page, options.repeats)
                print(f"| `{page.removeprefix('chat_stream/')}` | {ms:.0f} | {queries} |", flush=True)
    finally:
        connection.creation.destroy_test_db(original, verbosity=0, keepdb=options.keep)


if __name__ == "__main__":
    main()
