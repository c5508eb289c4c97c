import asyncio
import importlib
import ssl
import subprocess

import pytest
import uvloop

from tests.llm.caller import OPENAI, Caller
from tests.support.provider import Cut, Hold, Provider, Say

WORDS = [f"w{n} " for n in range(30)]


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "localhost.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", path, "-out", path], check=True, capture_output=True)
    return path


@pytest.fixture(scope="module")
def provider(certificate):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate)
    with Provider(context) as provider:
        yield provider


@pytest.fixture(params=[asyncio.new_event_loop, uvloop.new_event_loop], ids=["asyncio", "uvloop"])
def trusting(request, litellm, provider, certificate, monkeypatch):
    monkeypatch.setenv("SSL_VERIFY", str(certificate))
    model = importlib.import_module("chat_stream.llm.model").LiteLLMModel()
    with asyncio.Runner(loop_factory=request.param) as runner:
        yield Caller(model, provider, runner.run)
        runner.run(model.aclose())


def busy():
    return asyncio.sleep(0.03)


def test_an_untrusted_certificate_is_named(caller, provider):
    error = Caller(caller.model, provider, caller.run).ask(OPENAI, Say("Hi")).error
    assert "CERTIFICATE_VERIFY_FAILED" in str(error)


def test_what_gathered_during_a_pause_arrives_without_more_to_push_it(trusting):
    hold = Hold()
    script = trusting.provider.script([Say(*WORDS, gap=0.002), hold])

    async def scenario():
        events = []
        async with asyncio.timeout(10):
            async for event in trusting.model.stream(trusting.request(OPENAI, script, pace=busy)):
                events.append(event)
                if WORDS[-1] in getattr(event, "delta", ""):
                    hold.release()
        return events

    assert "".join(event.delta for event in trusting.run(scenario())[:-1]) == "".join(WORDS)
    assert trusting.ask(OPENAI, Say("Hi")).requests[0].port == script.requests[0].port


def test_a_cut_during_a_pause_is_a_retryable_error(trusting):
    answer = trusting.ask(OPENAI, Say(*WORDS[:3], gap=0.005), Cut(), pace=busy)

    assert answer.text.startswith(WORDS[0])
    assert answer.error.retryable
