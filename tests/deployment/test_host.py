"""A demanding host site, behind nginx."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.deployment.cluster import Cluster
from tests.support.provider import Call, Say
from tests.support.servers import ROOT
from tests.support.services import Nginx, Redis, shared_postgres
from tests.support.visitor import Visitor

IDLE = 2


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, provider):
    env = {"DJANGO_SETTINGS_MODULE": "tests.deployment.host.settings"}
    with (
        Redis() as redis,
        Cluster(tmp_path_factory.mktemp("host"), provider, shared_postgres(), redis, env) as cluster,
    ):
        yield cluster


@pytest.fixture(scope="module")
def server(cluster):
    return cluster.serve("daphne")


def proxy(server, directives=""):
    return Nginx(f"location /store/ {{ proxy_pass {server.url}/; {directives} }}")


@pytest.fixture(scope="module")
def front(server):
    with proxy(server, f"proxy_read_timeout {IDLE}s;") as nginx:
        yield SimpleNamespace(url=f"{nginx.url}/store")


def test_a_stream_is_prompt_and_outlasts_the_proxys_idle_timeout(cluster, front):
    answer = cluster.begin(front, "members", name="ada", then=[Call("nap", {"seconds": IDLE + 1})])
    assert not answer.request.finished.is_set()

    reply = answer.finish()

    assert (reply.text, reply.done, reply.heartbeats > 0) == ("Before Next.", True, True)
    assert reply.headers["Content-Encoding"] == "identity"


def test_more_streams_than_pooled_connections_can_be_resumed_and_stopped(cluster, front):
    answer = cluster.begin(front, "members", name="ada")
    tabs = [answer.watch(front) for _ in range(6)]

    answer.visitor.stop()

    assert {tab.read().types[-1] for tab in tabs} == {"abort"}
    assert answer.visitor.texts()[-1] == "Before "


def test_a_user_with_a_uuid_approves_and_is_billed(cluster, front):
    visitor = Visitor(front.url, "/api/members", name="grace")
    script = cluster.provider.script([Call("refund", {"order_id": 1})], [Say("Done.")])

    assert visitor.decide(visitor.send(script.marker).read().message).read().text == "Done."

    assert cluster.refunds(visitor) == 1
    assert (
        cluster.count("chat_stream_modelcall JOIN host_member m ON m.id = user_id AND username = 'grace'")
        == 2
    )


def test_a_streamed_files_url_has_the_sites_prefix(cluster, front):
    visitor = Visitor(front.url, name="ada")
    script = cluster.provider.script([Call("decorate")], [Say("Here.")])

    [file] = visitor.send(script.marker).read().of("file")

    assert file["url"].startswith("/store/api/lab/-/files/")
    assert visitor.request("GET", file["url"].removeprefix("/store")).content == b"a,b\n"


def test_login_required_middleware_neither_redirects_the_api_nor_shuts_out_guests(front):
    assert Visitor(front.url, "/api/members").send("Hello").refusal == (401, "login_required")
    assert Visitor(front.url).send("Hello").read().text == "Hello there."


def test_the_sites_own_use_of_the_channel_layer_goes_on(cluster, front):
    answer = cluster.begin(front, name="ada")

    assert answer.visitor.request("GET", "/echo").json() == {"type": "echo"}
    assert answer.finish().text == "Before after."


def manage(cluster, *arguments, env=None):
    command = [sys.executable, "-X", "importtime", "manage.py", *arguments]
    return subprocess.run(command, cwd=ROOT, env=cluster.env | (env or {}), capture_output=True, text=True)


@pytest.mark.parametrize("command", ["check --deploy", "migrate"])
def test_commands_do_not_import_litellm(cluster, command):
    done = manage(cluster, *command.split())

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "chat_stream.urls" in imported, "litellm" in imported) == (0, True, False)


def test_the_probe_passes_nginx_and_leaves_nothing_behind(cluster, front):
    before = cluster.count("chat_stream_chat"), len(cluster.provider.requests)

    done = manage(cluster, "chat_probe", f"{front.url}/api/members", "--quiet-for", str(IDLE + 1))

    assert (done.returncode, "Streaming works" in done.stdout) == (0, True)
    assert (cluster.count("chat_stream_chat"), len(cluster.provider.requests)) == before


@pytest.mark.parametrize(
    ("directives", "env", "finding"),
    [
        ("proxy_ignore_headers X-Accel-Buffering;", {}, "buffers the stream"),
        ("proxy_read_timeout 250ms;", {}, "was cut"),
        ("", {"SECRET_KEY": "another"}, "SECRET_KEY"),
        ("return 302 /login;", {}, "302"),
    ],
)
def test_the_probe_names_what_is_wrong(cluster, server, directives, env, finding):
    with proxy(server, directives) as nginx:
        done = manage(cluster, "chat_probe", f"{nginx.url}/store/api/lab", "--quiet-for", "1", env=env)

    assert done.returncode == 1
    assert finding in done.stderr.partition("CommandError")[2]
