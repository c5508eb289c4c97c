"""The reconnecting reader of client.js, against a server that misbehaves in exact ways."""

import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from chat_stream.protocol import DONE, HEARTBEAT, frame

STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nX-Chat-Run: r1\r\n\r\n"
ONE, TWO = frame(b"one", 1), frame(b"two", 2)


def refusal(status, body=b""):
    return b"HTTP/1.1 %d No\r\nContent-Length: %d\r\n\r\n%b" % (status, len(body), body)


@dataclass
class Silence:
    """Sends these bytes, then nothing until the client hangs up."""

    content: bytes


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = (self.command, self.path, self.headers.get("Last-Event-ID"), body)
        self.server.requests.append(request)
        reply = self.server.reply(*request)
        if isinstance(reply, Silence):
            self.wfile.write(reply.content)
            self.rfile.read()
        else:
            self.wfile.write(reply)

    do_POST = do_GET


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"


@pytest.fixture
def server():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def read(node, server):
    def read(*replies, **options):
        server.reply = lambda *request: replies[min(len(server.requests), len(replies)) - 1]
        [seen] = node.call("events", urls=[f"{server.url}/chat"], method="POST", body="hello", **options)
        return {**seen, "data": [event["data"] for event in seen["events"]]}

    return read


POST = ("POST", "/chat", None, b"hello")
RESUME = ("GET", "/chat/stream?run=r1", "1", b"")


def test_a_cut_at_any_byte_loses_and_repeats_nothing(node, server):
    events = [("é🙂", None), ("a\u2028b", 7), ("data: [DONE]", 8), ("你好", None), ("end", 9)]
    frames = [frame(data.encode(), id) + HEARTBEAT for data, id in events]
    whole = STREAM + b"".join(frames) + DONE
    cut = set()

    def reply(method, path, last_id, body):
        if last_id:
            return STREAM + b"".join(frames[[id for _, id in events].index(int(last_id)) + 1 :]) + DONE
        if path in cut:
            return whole
        cut.add(path)
        return whole[: int(path[1:])]

    server.reply = reply
    urls = [f"{server.url}/{offset}" for offset in range(len(whole) + 1)]
    for offset, seen in enumerate(node.call("events", urls=urls)):
        assert [event["data"] for event in seen["events"]] == [data for data, _ in events], offset
        assert seen["error"] is None, offset


def test_a_post_is_repeated_until_an_event_arrives_and_resumed_after(read, server):
    seen = read(b"", STREAM + ONE[:-1], STREAM + ONE, STREAM + TWO + DONE)
    assert seen["events"] == [
        {"id": "1", "data": "one", "run": "r1"},
        {"id": "2", "data": "two", "run": "r1"},
    ]
    assert seen["connected"] == [False, True, False, True, False, True]
    assert server.requests == [POST, POST, POST, RESUME]


def test_a_silent_connection_is_replaced(read, server):
    seen = read(Silence(b""), Silence(STREAM + ONE), STREAM + TWO + DONE, idleTimeout=500)
    assert seen["data"] == ["one", "two"]
    assert server.requests[-1] == RESUME


def test_an_event_may_have_a_name_and_several_lines(read):
    seen = read(STREAM + b"event: html\nid: 1\ndata: <p>\ndata:  a\n\n" + DONE)
    assert seen["events"] == [{"event": "html", "id": "1", "data": "<p>\n a", "run": "r1"}]


def test_an_answer_under_way_waits_for_a_restarting_server(read):
    assert read(STREAM + ONE, refusal(502), refusal(503), STREAM + TWO + DONE)["data"] == ["one", "two"]


def test_a_refused_message_is_reported_at_once(read, server):
    seen = read(refusal(503, b'{"error": {"code": "busy", "message": "Try later."}}'))
    assert seen["error"] == {"name": "ChatError", "code": "busy", "message": "Try later.", "status": 503}
    assert server.requests == [POST]


@pytest.mark.parametrize("status", [200, 403], ids=["a login page", "forbidden"])
def test_a_page_in_place_of_a_stream_is_an_error(read, server, status):
    error = read(refusal(status, b"<html>"))["error"]
    assert (error["code"], error["status"]) == ("unexpected_response", status)
    assert server.requests == [POST]


def test_no_content_ends_the_stream(read):
    seen = read(STREAM + ONE, refusal(204))
    assert (seen["data"], seen["error"]) == (["one"], None)


def test_it_gives_up_only_after_failures_in_a_row(read, server):
    seen = read(b"", STREAM + ONE, STREAM + TWO, STREAM, retries=1)
    assert (seen["data"], seen["error"]["code"]) == (["one", "two"], "connection_lost")
    assert len(server.requests) == 4


@pytest.mark.parametrize("reply", [Silence(STREAM + ONE), b""], ids=["while reading", "between attempts"])
def test_an_abort_ends_it(read, reply):
    assert read(reply, abortAfter=300)["error"]["name"] == "TimeoutError"
