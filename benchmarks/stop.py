"""How long from sending a stop request until the provider sees its socket close.

python -m benchmarks.stop [--stops 300]
"""

import argparse
import random
import statistics
import time

import django
from django.conf import settings

from tests.deployment.cluster import standalone, words
from tests.support.provider import Say
from tests.support.services import Redis, shared_postgres
from tests.support.visitor import Visitor


def measure(cluster, holder, stopper, stops):
    """Milliseconds for each stop, sent at a random moment of an answer that is streaming."""
    chance, times = random.Random(0), []
    visitor = Visitor(holder.url)
    for number in range(stops):
        visitor.chat = f"chat-{number}"
        script = cluster.provider.script([Say(*words(1000), gap=0.02)])
        reply = visitor.send(script.marker).until("text-delta")
        time.sleep(chance.uniform(0, 0.2))
        began = time.monotonic()
        visitor.stop(url=stopper.url)
        assert script.requests[0].closed.wait(10) and reply.read().types[-1] == "abort"
        times.append((script.requests[0].closed_at - began) * 1000)
    return times


def report(setting, times):
    p99 = statistics.quantiles(times, n=100, method="inclusive")[98]
    print(f"{setting:<28} p50 {statistics.median(times):6.1f}  p99 {p99:6.1f}  max {max(times):6.1f} ms")


def main():
    settings.configure()  # This process only needs Django to query the database.
    django.setup()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stops", type=int, default=300, help="for each setting")
    stops = parser.parse_args().stops
    with Redis() as redis, standalone(shared_postgres(), redis) as cluster:
        first, second = cluster.workers("daphne", "daphne", RATE_LIMIT=None)
        report("same worker", measure(cluster, first, first, stops))
        report("other worker, with Redis", measure(cluster, first, second, stops))
    with standalone(shared_postgres()) as cluster:
        first, second = cluster.workers("daphne", "daphne", RATE_LIMIT=None)
        report("other worker, without Redis", measure(cluster, first, second, stops))


if __name__ == "__main__":
    main()
