import pytest
from django.contrib.auth.models import Group

from chat_stream import ChatError
from chat_stream.generation import tell
from chat_stream.models import ApprovalRequest, Run
from chat_stream.protocol import text_of
from chat_stream.testing import Call, ChatClient, Hold, ScriptedModel
from tests.support.servers import until
from tests.testing.assistants import Clerk


def texts(chat):
    return [text_of(message["parts"]) for message in chat.messages]


def test_edit_and_regenerate(chat):
    with ScriptedModel("A", "B", "C", "D", "E", "F"):
        chat.send("one")
        chat.send("two")
        assert chat.edit("deux").text == "C"
        assert chat.regenerate().text == "D"
        assert texts(chat) == ["one", "A", "deux", "D"]
        chat.regenerate(chat.messages[1])
        assert texts(chat) == ["one", "E"]
        chat.edit("un", chat.messages[0])
    assert texts(chat) == ["un", "F"]


def test_stop_keeps_what_was_written(chat):
    with ScriptedModel(["Once upon", Hold(), " a time"]):
        assert chat.send("A story").status == "streaming"
        reply = chat.stop()
    assert (reply.text, reply.status) == ("Once upon", "stopped")
    assert texts(chat) == ["A story", "Once upon"]


def test_a_second_tab_resumes_from_hold_to_hold(chat, ann):
    first, second = Hold(), Hold()
    with ScriptedModel([first, "One", second, " two"]):
        assert chat.send("Count").text == ""
        chat.disconnect()
        first.release()
        tab = ChatClient(Clerk, ann, id=chat.id)
        assert (tab.resume().text, tab.resume().status) == ("One", "streaming")
        second.release()
        assert (tab.resume().text, tab.resume().status) == ("One two", "completed")


def test_after_a_disconnect_the_server_finds_the_run_unwatched(chat, monkeypatch):
    monkeypatch.setattr(Clerk, "unwatched_timeout", 0)
    with ScriptedModel(["Anyone", Hold()]):
        chat.send("Hello")
        chat.disconnect()
        until(Run.objects.filter(status="stopped", stop_reason="unwatched").exists)


def test_one_chat_goes_on_while_another_is_held(chat, ann):
    with ScriptedModel(["Slow", Hold()], "Quick"):
        chat.send("One")
        assert ChatClient(Clerk, ann).send("Two").status == "completed"
        assert chat.resume().status == "streaming"


def test_a_new_message_replaces_a_held_answer(chat):
    with ScriptedModel(["Slow", Hold()], "Quick"):
        chat.send("One")
        chat.send("Two")
    assert texts(chat) == ["One", "Slow", "Two", "Quick"]


def test_there_is_nothing_to_resume_in_a_new_chat(chat):
    with ScriptedModel(), pytest.raises(AssertionError, match="no answer to resume"):
        chat.resume()


def test_staff_decide_calls_one_at_a_time(chat, admin_user):
    Group.objects.bulk_create([Group(name="a"), Group(name="b")])
    with ScriptedModel([Call(Clerk.remove, name="a"), Call(Clerk.remove, name="b")], "Done."):
        assert [call.prompt for call in chat.send("Remove both").tools] == ["Remove a?", "Remove b?"]
        with pytest.raises(ChatError) as refusal:
            chat.approve()
        assert refusal.value.code == "not_approver"
        assert chat.approve(by=admin_user).status == "paused"
        reply = chat.deny(reason="Keep it", by=admin_user)
    assert [call.state for call in reply.tools] == ["output-available", "output-denied"]
    assert (reply.text, Group.objects.get().name) == ("Done.", "b")
    assert ApprovalRequest.objects.get(state="denied").decided_by == admin_user


def test_approving_when_nothing_waits_fails(chat):
    with ScriptedModel("Hello."), pytest.raises(AssertionError, match="approval-requested"):
        chat.send("Hi")
        chat.approve()


def test_client_tools_take_a_result_or_an_error(chat):
    with ScriptedModel([Call(Clerk.locate), Call(Clerk.locate)], "Thanks.") as model:
        assert chat.send("Where am I?").status == "paused"
        chat.give_result({"city": "Lyon"})
        assert chat.give_result(error="No signal").text == "Thanks."
    assert [each["content"] for each in model.prompts[1].messages[-2:]] == [
        '{"city":"Lyon"}',
        "Error: No signal",
    ]


def test_extra_fields_and_about_reach_a_tool(ann):
    chat = ChatClient(Clerk, ann, about=Group.objects.create(name="Editors"))
    with ScriptedModel(Call(Clerk.where), "There."):
        assert chat.send("Where?", page="/cart").tools[0].output == ["/cart", "Editors"]


def test_a_guest_is_refused_by_the_real_view(ann):
    with ScriptedModel(), pytest.raises(ChatError) as refusal:
        ChatClient(Clerk).send("Hello")
    assert (refusal.value.status, refusal.value.code) == (401, "login_required")


def test_a_message_from_the_site_is_in_the_history(chat, ann):
    with ScriptedModel():
        tell(Clerk, "Your parcel has left.", user=ann, chat=chat.id)
    assert texts(chat) == ["Your parcel has left."]


def test_without_a_script_nothing_is_sent(chat):
    with pytest.raises(RuntimeError, match="inside `with ScriptedModel"):
        chat.send("Hello")
