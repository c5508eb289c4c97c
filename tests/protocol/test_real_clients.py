"""Our fold, profiles and replay against the real clients, on generated chunk sequences."""

import pytest

from chat_stream.protocol import DONE, Profile, ProtocolError, dumps, frame, is_tool, unfold
from tests.support.messages import fold, without_echo
from tests.support.node import running_node

from .generate import Writer

SEEDS = range(200)
FINISH = {"type": "finish", "messageMetadata": {}}
APPROVALS = ("tool-approval-request", "tool-output-denied")


@pytest.fixture(scope="module")
def node():
    with running_node() as node:
        yield node


@pytest.fixture(scope="module")
def answers():
    return [Writer(seed).answer() for seed in SEEDS]


def profile(version):
    return Profile(version, lambda uuid: f"/files/{uuid}")


def read(node, release, version, answers):
    def body(chunks):
        sent = filter(None, map(profile(version).chunk, chunks))
        return (b"".join(frame(dumps(chunk), id) for id, chunk in enumerate(sent)) + DONE).decode()

    return node.call("read", release=release, bodies=[body(chunks) for chunks in answers])


def undecided(message, *, replayed=False):
    """What `ai` 6 holds when others made the decisions, for which it has no chunk."""
    for part in message["parts"]:
        if "approved" in (approval := part.get("approval", {})):
            part["approval"] = {"id": approval["id"]}
            hidden = replayed and approval["approved"]
            if hidden:
                del part["approval"]
            if part["state"] == "approval-responded":
                part["state"] = "input-streaming" if hidden else "approval-requested"
    return message


def unguessed(message):
    """The message without a guess at scrambled arguments, where two parsers need not agree."""
    message = without_echo(message)
    for part in message["parts"]:
        if "rawInput" in part:
            part.pop("input", None)
    return message


@pytest.mark.parametrize("version", [5, 6, 7])
def test_the_client_folds_an_answer_as_we_do(node, answers, version):
    for seed, report in enumerate(read(node, str(version), version, answers)):
        ours = profile(version).message(fold(answers[seed]))
        assert report["error"] is None, seed
        assert report["messages"][-1] == (undecided(ours) if version == 6 else ours), seed


@pytest.mark.parametrize("release", ["5", "6.0.0", "7"])
def test_other_releases_accept_the_default_profile(node, answers, release):
    if release == "5":
        answers = [[chunk for chunk in chunks if chunk["type"] not in APPROVALS] for chunks in answers]
    replays = [[*unfold(fold(chunks)), FINISH] for chunks in answers if release != "5"]
    assert {report["error"] for report in read(node, release, 6, answers + replays)} == {None}


def test_the_strict_release_refuses_the_newest_profile(node, answers):
    assert any(report["error"] for report in read(node, "6.0.0", 7, answers[:10]))


def test_we_refuse_a_disordered_stream_exactly_when_the_client_does(node):
    streams = [Writer(seed).noise() for seed in range(400)]
    refused = 0
    for seed, report in enumerate(read(node, "7", 7, streams)):
        try:
            ours = profile(7).message(fold(streams[seed]))
        except ProtocolError:
            refused += 1
            assert report["error"], seed
        else:
            assert report["error"] is None, seed
            assert unguessed(report["messages"][-1]) == unguessed(ours), seed
    assert 50 < refused < 350


@pytest.mark.parametrize("version", [5, 6, 7])
def test_a_replay_rebuilds_the_message_and_runs_only_the_waiting_tools(node, answers, version):
    messages = [fold(chunks) for chunks in answers]
    reports = read(node, str(version), version, [[*unfold(message), FINISH] for message in messages])
    for seed, (message, report) in enumerate(zip(messages, reports, strict=True)):
        expected = profile(version).message(message)
        if version == 6:
            undecided(expected, replayed=True)
        calls = [part for part in message["parts"] if is_tool(part)]
        if version == 5:
            # It cannot be told of an approval, and must not run the tool, so the call stays unfinished.
            for call, shown in zip(calls, filter(is_tool, expected["parts"]), strict=True):
                if call["state"].startswith("approval-"):
                    shown["state"] = "input-streaming"
        waiting = [
            call["toolCallId"]
            for call in calls
            if call["state"] == "input-available" and not call.get("providerExecuted")
        ]
        assert report["error"] is None, seed
        assert without_echo(report["messages"][-1]) == without_echo(expected), seed
        assert [call["toolCallId"] for call in report["toolCalls"]] == waiting, seed
