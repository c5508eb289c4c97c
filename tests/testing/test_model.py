from decimal import Decimal

import pytest
from pydantic import BaseModel

from chat_stream import ChatError, signals
from chat_stream.generation import ask
from chat_stream.models import Chat, ModelCall
from chat_stream.testing import Call, ChatClient, Fail, Hold, ScriptedModel, Think, Usage
from tests.site.assistants import Lab
from tests.testing.assistants import Clerk, TitledClerk


def test_a_reply_streams_its_pieces_in_order(chat):
    with ScriptedModel([Think("Hm, well."), "One  two\n", Call(Clerk.groups)], "Three"):
        reply = chat.send("Count")
    kinds = [part["type"] for part in reply.message["parts"]]
    assert kinds == ["step-start", "reasoning", "text", "tool-groups", "step-start", "text"]
    deltas = [chunk["delta"] for chunk in reply.chunks if chunk["type"] == "text-delta"]
    assert deltas == ["One", "  two", "\n", "Three"]


def test_prompts_are_recorded(chat):
    with ScriptedModel("Hello.", "Again.") as model:
        chat.send("First")
        chat.send("Second")
    prompt = model.prompts[1]
    assert (prompt.model, prompt.instructions, prompt.last) == ("any/model", "Mind the groups.", "Second")
    assert [message["role"] for message in prompt.messages] == ["user", "assistant", "user"]
    assert "groups" in prompt.tools
    assert "Hello." in prompt
    assert "Second" not in model.prompts[0]


def test_a_function_replies_from_the_prompt_and_may_query(chat):
    with ScriptedModel(lambda prompt: f"{prompt.last} {Chat.objects.count()}"):
        assert chat.send("Chats:").text == "Chats: 1"


def test_an_assertion_in_a_function_fails_the_test(chat):
    def check(prompt):
        assert "invoice" in prompt, "No invoice."

    with pytest.raises(AssertionError, match="No invoice"), ScriptedModel(check):
        chat.send("Hello")


def test_an_unscripted_call_fails_at_once(chat):
    with pytest.raises(AssertionError, match=r"call 2 is not in the script.*'More'"), ScriptedModel("One."):
        chat.send("Hello")
        chat.send("More")
        pytest.fail("The test went on.")


def test_an_unscripted_call_fails_though_the_site_swallows_the_error(ann):
    with pytest.raises(AssertionError, match="not in the script"), ScriptedModel(), pytest.raises(ChatError):
        ask(Clerk, "Hello").result()


def test_an_unused_reply_fails(chat):
    with pytest.raises(AssertionError, match=r"never asked.*Two"), ScriptedModel("One.", "Two."):
        chat.send("Hello")


def test_the_tests_own_failure_is_not_hidden_by_an_unused_reply(ann):
    with pytest.raises(ZeroDivisionError), ScriptedModel("Unused."):
        raise ZeroDivisionError


def test_a_call_to_a_tool_that_was_not_offered_fails(chat):
    with pytest.raises(AssertionError, match="calls nap"), ScriptedModel(Call(Lab.nap, seconds=0)):
        chat.send("Rest")


def test_a_tool_given_by_name_may_be_made_up(chat):
    with ScriptedModel(Call("fly"), "I cannot."):
        assert "There is no tool 'fly'" in chat.send("Fly").tools[0].error


def test_a_script_of_the_wrong_shape_is_refused():
    with pytest.raises(TypeError, match="A script holds text"):
        ScriptedModel({"text": "Hello"})


def test_a_tool_in_place_of_a_call_is_refused():
    with pytest.raises(TypeError, match=r"Call\(groups"):
        ScriptedModel(Clerk.groups)


def test_a_passing_failure_is_retried(chat):
    with ScriptedModel(Fail(429), Fail(503), "At last."):
        assert chat.send("Hello").text == "At last."


def test_a_failure_after_text_ends_the_answer(chat):
    with ScriptedModel(["Half", Fail(500)]):
        reply = chat.send("Hello")
    assert (reply.text, reply.status, reply.error) == ("Half", "failed", "model_failed")


def test_a_fallback_takes_the_next_reply_and_a_title_takes_none(ann):
    with ScriptedModel(Fail(), "Hello.") as model:
        ChatClient(TitledClerk, ann).send("Good morning")
    assert [prompt.model for prompt in model.prompts] == ["any/model", "any/other"]
    assert Chat.objects.get().title == "Good morning"


def test_scripted_usage_is_recorded_and_spends_a_quota(chat):
    with ScriptedModel(["Dear.", Usage(input_tokens=7, output_tokens=3, cost=Decimal(1))]):
        chat.send("Hello")
        with pytest.raises(ChatError) as refusal:
            chat.send("Again")
    assert (refusal.value.code, refusal.value.status) == ("quota_exceeded", 429)
    assert refusal.value.retry_after > 0
    assert ModelCall.objects.values_list("input_tokens", "output_tokens", "cost").get() == (7, 3, 1)


def test_ask_follows_the_script(ann):
    class Verdict(BaseModel):
        good: bool

    with ScriptedModel(Verdict(good=True).model_dump_json(), "Stored."):
        assert ask(Clerk, "Judge", output=Verdict).result().output == Verdict(good=True)
        assert "".join(ask(Clerk, "Keep", user=ann, chat="kept").text()) == "Stored."
    assert Chat.objects.get().key == "kept"


def test_leaving_the_block_waits_for_answers_and_their_signals(ann):
    seen = []

    def receiver(run, **kwargs):
        seen.append(run.chat.messages.count())

    signals.run_finished.connect(receiver)
    with ScriptedModel("Unread."):
        ask(Clerk, "Hello", user=ann, chat="unread")
    assert seen == [2]


def test_a_hold_that_is_released_early_does_not_wait(chat):
    hold = Hold()
    hold.release()
    with ScriptedModel([hold, "Through."]):
        assert chat.send("Go").status == "completed"


def test_an_answer_that_never_ends_fails_the_test(chat):
    with pytest.raises(AssertionError, match="still being"), ScriptedModel(Call(Clerk.hang), timeout=0.1):
        chat.send("Wait")


def test_scripts_do_not_nest(ann):
    with ScriptedModel(), pytest.raises(RuntimeError, match="Another ScriptedModel"), ScriptedModel():
        pass
