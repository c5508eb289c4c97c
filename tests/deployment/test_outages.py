"""Redis or PostgreSQL goes away while both workers are busy."""

import time
from contextlib import contextmanager

import pytest
import redis as redis_client

from tests.deployment.cluster import LEASE, Cluster, paused, together, words
from tests.support.provider import Say
from tests.support.servers import until
from tests.support.services import Postgres, Redis


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as postgres:
        yield postgres


@pytest.fixture(scope="module")
def redis():
    with Redis() as redis:
        yield redis


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, provider, postgres, redis):
    with Cluster(tmp_path_factory.mktemp("outages"), provider, postgres.url, redis) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def workers(cluster):
    # Requests give up on the pool after two seconds, and not its thirty.
    pool = {"OPTIONS": {"pool": {"min_size": 4, "max_size": 4, "timeout": 2}}}
    return cluster.workers("daphne", "uvicorn", database=pool, LEASE_SECONDS=LEASE)


@contextmanager
def down(service, *how):
    service.stop(*how)
    try:
        yield
    finally:
        service.start()


def test_without_redis_streams_and_stops_still_cross_workers_and_hints_return_with_it(
    cluster, workers, redis
):
    finishing, stopping = cluster.begin(workers[0]), cluster.begin(workers[1])
    tab = finishing.watch(workers[1])

    with down(redis):
        assert finishing.finish().chunks == tab.read().chunks
        stopping.visitor.stop(url=workers[0].url)
        assert stopping.reply.read().types[-1] == "abort"
        assert stopping.visitor.send("Again").read().text == "Next."

    with redis_client.from_url(redis.url) as client:
        until(lambda: client.pubsub_numsub("asgi__group__chat_stream")[0][1] == 2)


def test_a_brief_crash_of_postgresql_loses_no_answer(cluster, workers, postgres):
    answers = [cluster.begin(server, then=[Say(*words(150), gap=0.01)]) for server in workers]
    tabs = [answer.watch(server) for answer, server in zip(answers, workers[::-1], strict=True)]
    for answer in answers:
        answer.hold.release()
    answers[0].reply.until(text="w10 ")

    with down(postgres, "immediate"):
        pass

    whole = "Before " + "".join(words(150))
    for answer, tab in zip(answers, tabs, strict=True):
        assert (answer.reply.read().text, answer.reply.types[-1]) == (whole, "finish")
        assert tab.read().chunks == answer.reply.chunks
    together(cluster.until_serving, workers)
    assert [answer.visitor.texts()[-1] for answer in answers] == [whole, whole]


def test_an_outage_longer_than_the_lease_does_not_make_workers_end_each_others_runs(
    cluster, workers, postgres
):
    answers = [cluster.begin(server) for server in workers]
    watched_from_afar = cluster.begin(workers[0], "restless")
    tab = watched_from_afar.watch(workers[1])
    watched_from_afar.reply.close()

    postgres.stop()
    try:
        refused = answers[0].visitor.send("Anyone?")
        time.sleep(LEASE)
    finally:
        # One worker is always the first to find the database back.
        with paused(workers[1]):
            postgres.start()
            time.sleep(LEASE / 3)
    time.sleep(LEASE / 2)

    assert (refused.refusal, refused.headers["Retry-After"]) == ((503, "unavailable"), "2")
    assert [answer.finish().text for answer in answers] == ["Before after."] * 2
    watched_from_afar.hold.release()
    assert tab.read().text == "Before after."
