"""Few connections, slow tools and readers that stop reading."""

import socket
import time

import psutil
import pytest

from chat_stream.conf import MEGABYTE
from tests.deployment.cluster import LEASE, Cluster, together
from tests.support.provider import Call, Say
from tests.support.servers import until
from tests.support.services import Postgres
from tests.support.visitor import Visitor

SMALL_POOL = {"OPTIONS": {"pool": {"min_size": 1, "max_size": 2}}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, provider):
    with (
        Postgres(max_connections=20) as postgres,
        Cluster(tmp_path_factory.mktemp("resources"), provider, postgres.url) as cluster,
    ):
        yield cluster


@pytest.fixture(scope="module")
def workers(cluster):
    # Persistent connections are the ones that Django itself would never close.
    unpooled = {"OPTIONS": {}, "CONN_MAX_AGE": 600}
    limits = {"LEASE_SECONDS": LEASE, "TOOL_THREADS": 3, "MAX_RUN_BYTES": 4 * MEGABYTE}
    kinds = {"unpooled": ("daphne", unpooled), "pooled": ("uvicorn", SMALL_POOL)}
    servers = together(lambda kind: cluster.worker(kind[0], database=kind[1], **limits), kinds.values())
    return dict(zip(kinds, servers, strict=True))


@pytest.mark.parametrize("kind", ["unpooled", "pooled"])
def test_fifty_logged_in_readers_fit_in_twenty_connections(cluster, workers, kind):
    answer = cluster.begin(workers[kind], name=kind)

    tabs = [answer.watch(workers[kind]) for _ in range(50)]

    until(lambda: cluster.connections() <= 8)
    answer.finish()
    assert {tab.read().text for tab in tabs} == {"Before after."}


@pytest.mark.parametrize("kind", ["unpooled", "pooled"])
def test_tools_that_take_every_thread_and_connection_starve_neither_leases_nor_other_answers(
    cluster, workers, kind
):
    hogs = [Call("hold_connection", {"seconds": LEASE + 1})] * 2 + [
        Call("count", {"to": 1, "gap": LEASE + 1})
    ]
    busy, other = cluster.begin(workers[kind], then=hogs), cluster.begin(workers[kind])
    busy.hold.release()
    until(lambda: cluster.connections("query = 'SELECT 1'") == 2)

    # The worker's own connection is lost at the worst moment, with none left in the pool.
    cluster.query(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
        "WHERE datname = current_database() AND pid <> pg_backend_pid() AND query NOT IN ('SELECT 1', '')"
    )

    assert other.finish().text == "Before after."
    assert busy.reply.read().text == "Before Next."
    assert cluster.runs(busy.visitor) == cluster.runs(other.visitor) == [("completed", "")]


def stalled_reader(visitor, server):
    """A client that asks for the stream and never reads it."""
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.connect(("127.0.0.1", server.port))
    head = f"GET {visitor.api}/{visitor.chat}/stream HTTP/1.1\r\nHost: localhost\r\n"
    client.sendall(f"{head}Cookie: sessionid={visitor.http.cookies['sessionid']}\r\n\r\n".encode())
    client.recv(1)
    return client


@pytest.mark.parametrize("kind", ["unpooled", "pooled"], ids=["daphne", "uvicorn"])
def test_a_stalled_reader_holds_up_nobody_and_costs_no_more_than_one_run(cluster, workers, kind):
    server = workers[kind]
    memory = psutil.Process(server.process.pid).memory_info
    flood = Say(*(f"{number:08}" * 4096 for number in range(100 * MEGABYTE // 32768)))
    answer = cluster.begin(server, then=[flood])
    before = memory().rss

    with stalled_reader(answer.visitor, server):
        reply = answer.finish()
        time.sleep(0.5)
        grown = memory().rss - before

    assert reply.message["metadata"]["errorCode"] == "answer_too_large"
    assert len(reply.text) <= 4 * MEGABYTE
    assert answer.request.closed.wait(10)
    assert grown < 80 * MEGABYTE
    assert Visitor(server.url).send("Hello").read().types[-1] == "finish"
