"""What the chat page costs in CPU time: `python -m benchmarks.page`. Linux, with Chromium.

It drives the demo under daphne, on SQLite, against a loopback provider. The server's time is its whole
process's. The browser's is its main thread's: script, style, layout and paint.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, Page

from tests.page.chat import Chat, chromium
from tests.rendering.answers import SHAPES, answer
from tests.support.provider import Provider, Say
from tests.support.servers import Process, Site
from tests.support.visitor import Visitor, user_message

SEED = """
from tests.page.seed import chat_of
from tests.rendering.answers import answer
turn = ["Where is my order?", "".join(answer("mixed", 250))]
for length in (20, 2000):
    chat_of("reader", str(length), turn * (length // 2), "support")
"""


def server_seconds(server: Process) -> float:
    # Linux's id for another process's CPU clock.
    return time.clock_gettime(~server.process.pid << 3 | 2)


def browser_clock(browser: Browser) -> Callable[[], float]:
    """The CPU seconds of the main threads of the browser's pages."""
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    files = [Path(f"/proc/{each['id']}/schedstat") for each in processes if each["type"] == "renderer"]
    return lambda: sum(int(file.read_text().split()[0]) for file in files) / 1e9


@contextmanager
def new_page(browser: Browser, server: Process) -> Iterator[tuple[Page, Callable[[], float]]]:
    with browser.new_context(base_url=server.url) as context:
        context.request.get("/sign-in/reader")
        page = context.new_page()
        page.goto("/")
        yield page, browser_clock(browser)


def compare(label: str, first: float, second: float) -> None:
    print(f"| {label} | {first:.1f} | {second:.1f} | {second / first:.2f} |", flush=True)


def heading(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} | Ratio |\n|---|--:|--:|--:|")


def opening(browser: Browser, server: Process) -> None:
    samples: dict[int, list[tuple[float, float]]] = {20: [], 2000: []}
    with new_page(browser, server) as (page, browser_seconds):
        for length in [*samples] * 15:
            before = server_seconds(server), browser_seconds()
            page.goto(f"/?chat={length}")
            Chat(page).frames()
            samples[length].append((server_seconds(server) - before[0], browser_seconds() - before[1]))
    heading("Opening a chat, ms", "20 messages", "2,000 messages")
    for side, label in enumerate(["Server", "Browser"]):
        compare(label, *(median(each[side] for each in runs) * 1000 for runs in samples.values()))


def stream_to_page(browser: Browser, server: Process, marker: str) -> tuple[float, float, float]:
    """The server's and the browser's microseconds, and the bytes, for an answer that is kept in view."""
    with new_page(browser, server) as (page, browser_seconds):
        chat = Chat(page)
        before = server_seconds(server), browser_seconds()
        with page.expect_request("**/-/html*") as request:
            chat.send(marker)
        page.evaluate(
            """new Promise((ended) => {
              document.querySelector("[data-action=jump]").click();
              addEventListener("chat-stream:end", ended);
            })"""
        )
        spent = (server_seconds(server) - before[0]) * 1e6, (browser_seconds() - before[1]) * 1e6
        chat.ends()
        size = page.evaluate("url => performance.getEntriesByName(url)[0].encodedBodySize", request.value.url)
        return *spent, size


def long_answers(
    browser: Browser, server: Process, provider: Provider, shapes: list[str], gap: float
) -> None:
    heading("Per token", "2,000 tokens", "20,000 tokens")
    for shape in shapes:
        costs = []
        # The first, short answer only warms up.
        for tokens in (500, 2_000, 20_000):
            marker = provider.script([Say(*answer(shape, tokens), gap=gap)]).marker
            costs.append([cost / tokens for cost in stream_to_page(browser, server, marker)])
        for label, short, long in zip(["server, µs", "browser, µs", "bytes"], *costs[1:], strict=True):
            compare(f"{shape}: {label}", short, long)


def beside_json(server: Process, provider: Provider) -> None:
    visitors, tokens = [Visitor(server.url, "/api/chat") for _ in range(10)], answer("mixed", 500)

    def per_token(path: str, gap: float) -> float:
        marker = provider.script([Say(*tokens, gap=gap)]).marker

        def read(visitor: Visitor) -> None:
            message = user_message(marker)
            reply = visitor.request("POST", path, {"id": message["id"], "message": message})
            assert b"completed" in reply.content, reply.content

        before = server_seconds(server)
        with ThreadPoolExecutor(len(visitors)) as pool:
            list(pool.map(read, visitors))
        return (server_seconds(server) - before) / len(visitors) / len(tokens) * 1e6

    heading("Ten 500-token answers at once, server µs per token", "JSON stream", "HTML stream")
    for label, gap, rounds in [("Unpaced", 0, 9), ("50 tokens a second", 0.02, 3)]:
        pairs = [[per_token(path, gap) for path in ("/api/chat", "/api/chat/-/html")] for _ in range(rounds)]
        compare(label, *map(median, zip(*pairs, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--shapes", nargs="*", choices=SHAPES, default=["mixed"], help="Kinds of long answer."
    )
    parser.add_argument("--gap", type=float, default=0.002, help="Seconds between a long answer's tokens.")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Provider() as provider,
        Site(Path(folder), provider) as site,
    ):
        site.manage("shell", "-c", SEED)
        server = site.serve("daphne")
        beside_json(server, provider)
        with chromium() as browser:
            opening(browser, server)
            long_answers(browser, server, provider, arguments.shapes, arguments.gap)


if __name__ == "__main__":
    main()
