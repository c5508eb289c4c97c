"""What a worker holds with many streams open and over many turns, and how soon a dead one's runs end.

python -m benchmarks.soak [--streams 200] [--turns 5000]
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

import django
import psutil
from django.conf import settings

from chat_stream.conf import MEGABYTE
from tests.deployment.cluster import standalone, words
from tests.support.provider import Call, Say
from tests.support.servers import until
from tests.support.services import shared_postgres
from tests.support.visitor import Visitor

CLIENTS = 8
SAMPLES = 10


def report(label, cluster, server):
    process = psutil.Process(server.process.pid)
    print(
        f"{label:<20} {cluster.connections():3} connections {process.num_threads():4} threads "
        f"{process.num_fds():4} files {process.memory_info().rss / MEGABYTE:6.1f} MB",
        flush=True,
    )


def take_turn(cluster, visitor, number):
    """Of ten turns one uses the ORM in a tool, one is stopped and one loses its reader."""
    visitor.chat, kind = f"chat-{number // 40}", number % 10
    calls = [[Call("refunds")]] if kind == 0 else []
    script = cluster.provider.script(*calls, [Say(*words(20), gap=0.01 if kind in (1, 2) else 0)])
    reply = visitor.send(script.marker).until("text-delta")
    if kind == 1:
        visitor.stop()
    if kind == 2:
        reply.close()
        reply = visitor.route("GET", f"stream?run={reply.headers['X-Chat-Run']}")
    assert reply.read().types[-1] in ("finish", "abort")


def many_turns(cluster, server, turns):
    visitors, share = [Visitor(server.url) for _ in range(CLIENTS)], turns // SAMPLES

    def take_turns(client, first):
        for number in range(first + client, first + share, CLIENTS):
            take_turn(cluster, visitors[client], number)

    for first in range(0, share * SAMPLES, share):
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(take_turns, range(CLIENTS), [first] * CLIENTS))
        time.sleep(1.5)  # Daphne lets go of finished requests once a second.
        report(f"after {first + share} turns", cluster, server)


def open_streams(cluster, server, streams):
    with ThreadPoolExecutor(CLIENTS) as pool:
        answers = list(pool.map(lambda number: cluster.begin(server, name=f"u{number}"), range(streams)))
    report(f"{streams} open streams", cluster, server)
    assert {answer.finish().text for answer in answers} == {"Before after."}


def recovery(cluster, doomed):
    """The worst case: the lease has just been renewed, and no reader asks after the run."""
    survivor, answer = cluster.worker(), cluster.begin(doomed)
    renewed = "SELECT max(renewed_at) FROM chat_stream_run"
    before = cluster.query(renewed)
    until(lambda: cluster.query(renewed) != before)
    began = time.monotonic()
    doomed.kill()
    assert cluster.ending(answer.visitor, timeout=60) == ("interrupted", "")
    print(f"A killed worker's run ended after {time.monotonic() - began:.1f} s.")
    assert answer.visitor.send("Again", url=survivor.url).read().text == "Next."


def main():
    settings.configure()  # This process only needs Django to query the database.
    django.setup()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=200)
    parser.add_argument("--turns", type=int, default=5000)
    parser.add_argument("--server", choices=["daphne", "uvicorn"], default="daphne")
    options = parser.parse_args()
    with standalone(shared_postgres()) as cluster:
        server = cluster.worker(options.server, RATE_LIMIT=None)
        report("idle", cluster, server)
        many_turns(cluster, server, options.turns)
        open_streams(cluster, server, options.streams)
        recovery(cluster, server)


if __name__ == "__main__":
    main()
