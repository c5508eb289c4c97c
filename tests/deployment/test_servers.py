"""Each kind of server: streaming, noticing a disconnect, and shutting down."""

from contextlib import suppress

import httpx
import pytest

from tests.deployment.cluster import together
from tests.support.provider import Say, Sleep
from tests.support.visitor import Visitor

KINDS = ["daphne", "uvicorn", "gunicorn", "runserver"]
SHUTDOWN = 3


@pytest.fixture(scope="module")
def servers(cluster):
    """The tests of SIGTERM come last, as they use these up. `runserver` remains."""
    return dict(zip(KINDS, cluster.workers(*KINDS, SHUTDOWN_SECONDS=SHUTDOWN), strict=True))


@pytest.mark.parametrize("kind", KINDS)
def test_the_first_delta_arrives_while_the_model_is_still_writing(cluster, servers, kind):
    answer = cluster.begin(servers[kind])

    assert not answer.request.finished.is_set()
    assert answer.finish().text == "Before after."


def test_every_server_notices_a_reader_leave(cluster, servers):
    answers = [cluster.begin(server, "impatient") for server in servers.values()]

    for answer in answers:
        answer.reply.close()

    assert [cluster.ending(answer.visitor) for answer in answers] == [("stopped", "unwatched")] * len(KINDS)


def test_workers_forked_from_a_preloaded_master_run_answers_and_drain(cluster):
    env = {"GUNICORN_CMD_ARGS": "--config python:tests.deployment.site.preloading"}
    server = cluster.worker("gunicorn", env=env, SHUTDOWN_SECONDS=0)

    replies = together(lambda _: Visitor(server.url).send("Hello").read(), range(12))
    unfinished = cluster.begin(server)
    server.process.terminate()
    server.process.wait(12)

    assert {reply.text for reply in replies} == {"Hello there."}
    assert cluster.runs(unfinished.visitor) == [("interrupted", "shutdown")]
    assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize("kind", ["daphne", "uvicorn", "gunicorn"])
def test_sigterm_lets_short_runs_finish_and_interrupts_long_ones(cluster, servers, kind):
    server, other = servers[kind], servers["runserver"]
    short, long = cluster.begin(server, then=[Sleep(SHUTDOWN / 3), Say("after.")]), cluster.begin(server)
    elsewhere = cluster.begin(other)
    passing_through = elsewhere.watch(server)

    server.process.terminate()
    short.hold.release()
    server.process.wait(SHUTDOWN + 12)

    assert cluster.runs(short.visitor) == [("completed", "")]
    assert cluster.runs(long.visitor) == [("interrupted", "shutdown")]
    assert elsewhere.finish().text == "Before after."
    # A stream that the server cut goes on at another worker.
    for answer, reply, ending in [
        (short, short.reply, "finish"),
        (long, long.reply, "error"),
        (elsewhere, passing_through, "finish"),
    ]:
        with suppress(httpx.TransportError):
            reply.read()
        if not reply.done:
            reply = answer.visitor.resume(reply.ids[-1], url=other.url).read()
        assert reply.types[-1] == ending
