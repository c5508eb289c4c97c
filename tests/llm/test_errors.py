import email.utils
import logging
import socket
import time

import pytest

from chat_stream.engine.model import CallEnd, Finish
from tests.llm.caller import ANTHROPIC, AZURE, BEDROCK, GEMINI, OPENAI, RESPONSES, chunk
from tests.support.provider import Bytes, Call, Cut, Empty, End, Hold, HttpError, Raw, Say, Sleep

TOO_LONG = {
    OPENAI: "This model's maximum context length is 128000 tokens. However, you requested 130000.",
    ANTHROPIC: "prompt is too long: 210000 tokens > 200000 maximum",
    GEMINI: "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
    RESPONSES: "Your input exceeds the context window of this model. Please adjust your input and try again.",
    AZURE: "This model's maximum context length is 128000 tokens. However, your messages resulted in 130000.",
    BEDROCK: "Input is too long for requested model.",
}


@pytest.mark.parametrize(
    ("status", "retryable"),
    [(400, False), (401, False), (404, False), (408, True), (429, True), (500, True), (529, True)],
)
def test_a_refusal_is_one_attempt_with_its_status(caller, name, status, retryable):
    answer = caller.ask(name, HttpError(status, "Not today."))

    assert (answer.error.status, answer.error.retryable, answer.error.too_long) == (status, retryable, False)
    assert "Not today." in str(answer.error)
    assert len(answer.requests) == 1


def test_the_sites_litellm_retries_do_not_apply(caller, litellm, name, monkeypatch):
    monkeypatch.setattr(litellm, "num_retries", 2)
    assert len(caller.ask(name, HttpError(500)).requests) == 1


@pytest.mark.parametrize(
    ("header", "seconds"), [(7, 7), (None, None), ("soon", None), ("nan", None), (-1, 0)]
)
def test_retry_after(caller, name, header, seconds):
    assert caller.ask(name, HttpError(429, retry_after=header)).error.retry_after == seconds


def test_retry_after_as_a_date(caller):
    date = email.utils.formatdate(time.time() + 600, usegmt=True)
    assert 500 < caller.ask(OPENAI, HttpError(503, retry_after=date)).error.retry_after <= 600


def test_a_refusal_through_litellms_own_connection(caller, name):
    error = caller.ask(name, HttpError(429, retry_after=7), options={"ssl_verify": True}).error
    assert (error.status, error.retryable, error.retry_after) == (429, True, 7)


def test_a_prompt_that_is_too_long(caller, name):
    error = caller.ask(name, HttpError(400, TOO_LONG[name])).error
    assert (error.too_long, error.retryable) == (True, False)


def test_a_prompt_that_is_found_too_long_after_the_response_began(caller):
    error = {
        "type": "invalid_request_error",
        "code": "context_length_exceeded",
        "message": TOO_LONG[RESPONSES],
    }
    answer = caller.ask(RESPONSES, Say(), Raw([{"type": "error", "sequence_number": 3, "error": error}]))
    assert (answer.error.too_long, answer.error.retryable) == (True, False)


def test_a_dead_server_is_retryable(caller, name):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        error = caller.ask(name, options={"api_base": f"http://127.0.0.1:{unused.getsockname()[1]}"}).error
    assert (error.status, error.retryable) == (None, True)


def test_an_unknown_provider_is_not_retryable(caller):
    error = caller.ask("nobody/nothing").error
    assert not error.retryable
    assert "nobody/nothing" in str(error)


@pytest.mark.parametrize("clean", [False, True])
def test_a_cut_stream_fails_and_keeps_its_text(caller, name, clean):
    answer = caller.ask(name, Say("One ", "two ", "three", gap=0.005), Cut(clean))

    assert answer.text == "One two three"
    assert (answer.error.status, answer.error.retryable) == (None, True)


@pytest.mark.parametrize("clean", [False, True])
def test_a_call_in_a_cut_stream_never_ends(caller, name, clean):
    answer = caller.ask(name, Call("weather"), Sleep(0.01), Cut(clean))

    assert answer.error
    assert not answer.of(CallEnd | Finish)


def test_done_without_a_finish_reason_is_a_cut(caller):
    assert caller.ask(OPENAI, Raw([chunk(content="Hi")])).error.retryable


@pytest.mark.parametrize(
    "step", [Empty(), End(), Bytes(b"<html>Sign in</html>")], ids=["none", "finish", "html"]
)
def test_an_empty_response_fails(caller, name, step):
    answer = caller.ask(name, step)

    assert answer.events == []
    assert (answer.error.status, answer.error.retryable) == (None, True)


def test_an_error_event_has_no_status_because_tokens_were_billed(caller, name):
    event = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded", "code": 503}}
    answer = caller.ask(name, Say("One ", "two ", "three", gap=0.005), Raw([event]))

    assert answer.text == "One two three"
    assert (answer.error.status, answer.error.retryable) == (None, True)


def test_a_timeout_option_is_honoured(caller, name):
    assert caller.ask(name, Say("Hi"), Hold(), options={"timeout": 0.1}).error.retryable


def test_nothing_is_printed_and_no_message_is_logged(caller, name, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    history = [{"role": "user", "content": "private question"}]
    for steps in ([Say("private answer")], [HttpError(500)], [Say("private answer"), Cut()]):
        caller.ask(name, *steps, history=history)

    assert "private" not in caplog.text
    assert capfd.readouterr() == ("", "")
