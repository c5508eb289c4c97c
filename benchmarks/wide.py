"""Each feature at a usual size and at ten times that: `python -m benchmarks.wide`.

It prints the median wall time over a socket, against the test site under uvicorn and an unpaced provider.
"""

import argparse
import random
import tempfile
import time
from base64 import b64encode
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import django
from django.conf import settings

from tests.support.provider import Call, Hold, Provider, Say
from tests.support.servers import Site
from tests.support.visitor import Visitor

Timed = Callable[[], object]

SETTINGS = {"CHAT_STREAM": {"RATE_LIMIT": None}, "ROOT_URLCONF": "benchmarks.wide_site"}
SEED = """
from tests.page.seed import chat_of
turn = ["Where is my order? " * 3, "It is on its way to you. " * 30]
for length in (100, 1000):
    chat_of("reader", str(length), turn * (length // 2), "lab")
for length in (300, 3000):
    for number in range(length):
        chat_of(f"lister{length}", str(number), [f"Question {number}", "Answer"], "lab")
"""
PYTHON_API = """
import time
from statistics import median
from chat_stream.generation import ask
def once():
    began = time.perf_counter()
    assert ask("lab", "{marker}").result().text
    return time.perf_counter() - began
print(median([once() for _ in range(6)][1:]))
"""


def words(count: int) -> list[str]:
    chance = random.Random(count)
    return [f"{chance.getrandbits(16):x} " for _ in range(count)]


def seconds(work: Timed) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


class Cases:
    """Each method sets one case up at a size, and returns what to time."""

    def __init__(self, provider: Provider, url: str, other_url: str) -> None:
        self.provider, self.url, self.other_url = provider, url, other_url

    def seeded(self, messages: int) -> Visitor:
        visitor = Visitor(self.url, name="reader")
        visitor.chat = str(messages)
        return visitor

    def held(self, tokens: int) -> tuple[Visitor, Hold]:
        visitor, script = (
            Visitor(self.url),
            self.provider.script([Say(*words(tokens)), Call("add"), hold := Hold()], [Say(".")]),
        )
        visitor.send(script.marker).until("tool-input-start").close()
        return visitor, hold

    def turn(self, messages: int) -> Timed:
        visitor = self.seeded(messages)
        return lambda: visitor.send("And now?").read()

    def history(self, messages: int) -> Timed:
        return self.seeded(messages).history

    def resume(self, tokens: int, url: str | None = None) -> Timed:
        visitor, hold = self.held(tokens)
        return lambda: (visitor.resume(url=url).until("tool-input-start").close(), hold.release())

    def resume_elsewhere(self, tokens: int) -> Timed:
        return self.resume(tokens, self.other_url)

    def readers(self, count: int) -> Timed:
        visitor, hold = self.held(500)

        def read_all() -> None:
            with ThreadPoolExecutor(count) as pool:
                replies = list(pool.map(lambda _: visitor.resume(), range(count)))
            hold.release()
            assert all(reply.read().done for reply in replies)

        return read_all

    def tool_loop(self, steps: int) -> Timed:
        script = self.provider.script(*[[Call("refunds")]] * (steps - 1), [Say("Done")])
        visitor = Visitor(self.url, "/api/tireless")
        return lambda: visitor.send(script.marker).until(text="Done").read()

    def attachment(self, megabytes: int) -> Timed:
        content = b64encode(b"\x89PNG\r\n\x1a\n" + random.randbytes(megabytes * 10**6)).decode()
        visitor, part = (
            Visitor(self.url),
            {"type": "file", "mediaType": "image/png", "url": f"data:;base64,{content}"},
        )
        return lambda: visitor.send("Look", part).until("finish").read()

    def chat_list(self, chats: int, query: str = "") -> Timed:
        visitor = Visitor(self.url, name=f"lister{chats}")
        return lambda: visitor.request("GET", visitor.api + query).json()["chats"]

    def search(self, chats: int) -> Timed:
        return self.chat_list(chats, "?q=nowhere")


TABLE = [
    ("A turn in a long chat", Cases.turn, 100, "messages"),
    ("The history", Cases.history, 100, "messages"),
    ("Resuming a live answer", Cases.resume, 5000, "tokens"),
    ("The same on another worker", Cases.resume_elsewhere, 5000, "tokens"),
    ("Readers joining and finishing one run", Cases.readers, 10, "readers"),
    ("A tool loop", Cases.tool_loop, 2, "steps"),
    ("A turn with an image", Cases.attachment, 1, "MB"),
    ("The chat list", Cases.chat_list, 300, "chats"),
    ("A search that finds nothing", Cases.search, 300, "chats"),
]


def row(label: str, size: str, *times: float) -> None:
    print(f"| {label} | {size} |", " | ".join(f"{each * 1000:.0f}" for each in times), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--database", help="The URL of a server on which to create a database. SQLite without it."
    )
    database = parser.parse_args().database
    settings.configure()  # This process only needs Django to create a database.
    django.setup()
    with (
        tempfile.TemporaryDirectory() as folder,
        Provider() as provider,
        Site(Path(folder), provider, database) as site,
    ):
        site.manage("shell", "-v0", "-c", SEED)
        servers = [site.serve("uvicorn", settings=SETTINGS).url for _ in range(2)]
        first = [seconds(lambda url=url: Visitor(url).send("Hi").read()) for url in servers]
        print("| Case | Usual size | Usual, ms | Ten times, ms |\n|---|---|--:|--:|")
        cases = Cases(provider, *servers)
        for label, case, size, unit in TABLE:
            times = [median(seconds(case(cases, each)) for _ in range(5)) for each in (size, size * 10)]
            row(label, f"{size:,} {unit}", *times)
        scripts = [provider.script([Say(*words(count))]) for count in (500, 5000)]
        printed = [
            site.manage("shell", "-v0", "-c", PYTHON_API.format(marker=each.marker)) for each in scripts
        ]
        row("`ask().result()`", "500 tokens", *map(float, printed))
        print(f"\nA guest's first visit and turn after start-up: {median(first) * 1000:.0f} ms")


if __name__ == "__main__":
    main()
