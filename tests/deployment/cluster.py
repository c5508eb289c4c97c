"""A site with several workers on one PostgreSQL database, and what the tests and benchmarks ask of it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Barrier

import httpx
import psutil

from tests.support.provider import Hold, Provider, Say
from tests.support.servers import Site, until
from tests.support.visitor import Visitor

LEASE = 3
"""Short, so that tests can outwait it."""


def together(function, items):
    """Call a function with each item, all at the same moment."""
    items = list(items)
    start = Barrier(len(items))

    def call(item):
        start.wait()
        return function(item)

    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(call, items))


def words(count, prefix="w"):
    """Text in pieces that all differ, so that a gap or a repeat shows."""
    return [f"{prefix}{number} " for number in range(count)]


def read_some(reply, count):
    """Read this many more chunks, or up to the stream's end."""
    assert reply.status == 200, reply.content
    wanted = len(reply.chunks) + count
    while len(reply.chunks) < wanted and reply._next_frame():
        pass
    return reply


@contextmanager
def paused(server):
    process = psutil.Process(server.process.pid)
    process.suspend()
    try:
        yield
    finally:
        process.resume()


class Cluster(Site):
    def __init__(self, folder, provider, database_url, redis=None, env=None):
        super().__init__(
            folder, provider, database_url, {"REDIS_URL": redis.url if redis else "", **(env or {})}
        )
        self.provider = provider

    def worker(self, kind="daphne", *, database=None, env=None, **chat_stream):
        """Start a worker and wait until it answers. Other keyword arguments go into `CHAT_STREAM`."""
        overrides = {"ROOT_URLCONF": "tests.deployment.site.urls", "CHAT_STREAM": chat_stream}
        server = self.serve(kind, {**overrides, "DATABASE": database or {}}, env)
        self.callback(_kill_family, psutil.Process(server.process.pid))
        self.until_serving(server)
        return server

    def until_serving(self, server):
        until(lambda: httpx.get(f"{server.url}/api/lab", timeout=120).status_code == 200, timeout=120)

    def workers(self, *kinds, **options):
        return together(lambda kind: self.worker(kind, **options), kinds)

    def begin(self, server, api="worker", *, then=None, **options):
        return HalfAnswer(self, Visitor(server.url, f"/api/{api}", **options), then or [Say("after.")])

    def runs(self, visitor):
        """The status and stop reason of each of a chat's runs."""
        return self.query(
            "SELECT status, stop_reason FROM chat_stream_run r JOIN chat_stream_chat c ON c.id = r.chat_id "
            "WHERE c.key = %s ORDER BY r.id",
            visitor.chat,
        )

    def ending(self, visitor, timeout=15):
        """Wait until a chat's last run has ended, without being one of its readers."""
        return until(lambda: (run := self.runs(visitor)[-1])[0] != "streaming" and run, timeout)

    def count(self, rows, *parameters):
        return self.query(f"SELECT count(*) FROM {rows}", *parameters)[0][0]

    def refunds(self, visitor):
        return self.count(
            "shop_refund r JOIN shop_order o ON o.id = r.order_id "
            "JOIN chat_stream_chat c ON c.owner = o.owner WHERE c.key = %s",
            visitor.chat,
        )

    def connections(self, condition="true"):
        others = (
            "datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'"
        )
        return self.count(f"pg_stat_activity WHERE {others} AND {condition}")


@contextmanager
def standalone(database_url, redis=None):
    """A cluster with a provider and a folder of its own, for use outside pytest."""
    with (
        TemporaryDirectory() as folder,
        Provider() as provider,
        Cluster(Path(folder), provider, database_url, redis) as cluster,
    ):
        yield cluster


class HalfAnswer:
    """A visitor has read "Before ", and the provider holds back the rest."""

    def __init__(self, cluster, visitor, then):
        self.visitor, self.hold = visitor, Hold()
        self.script = cluster.provider.script([Say("Before "), self.hold, *then], [Say("Next.")])
        self.reply = visitor.send(self.script.marker).until(text="Before ")
        self.request = self.script.requests[0]

    def watch(self, server):
        return self.visitor.resume(url=server.url).until(text="Before ")

    def finish(self):
        self.hold.release()
        return self.reply.read()


def _kill_family(process):
    """Nobody needs the runs that are left, and gunicorn's workers would outlive their master."""
    with suppress(psutil.NoSuchProcess):
        for each in [process, *process.children(recursive=True)]:
            each.kill()
