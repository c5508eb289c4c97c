import re
from base64 import b64decode

import pytest
from playwright.sync_api import expect

from tests.page.chat import Chat
from tests.support.provider import Hold, Say

PIXEL = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGNgYGAAAAAEAAH2FzhVAAAAAElFTkSuQmCC"
)
GIVE_FILE = """(box, type) => {
  const files = new DataTransfer();
  files.items.add(new File(["Sent by " + type], type + ".txt", { type: "text/plain" }));
  const init = { bubbles: true, cancelable: true, clipboardData: files, dataTransfer: files };
  box.dispatchEvent(new (type == "paste" ? ClipboardEvent : DragEvent)(type, init));
}"""


def pick(chat, name, content):
    with chat.page.expect_file_chooser() as chooser:
        chat.button("Attach files").click()
    chooser.value.set_files({"name": name, "mimeType": "application/octet-stream", "buffer": content})


@pytest.mark.parametrize("key", [{"isComposing": True}, {"keyCode": 229}, {"shiftKey": True}])
def test_enter_does_not_send_during_composition_or_with_shift(chat, key):
    chat.box.fill("你好")
    chat.box.dispatch_event("keydown", {"key": "Enter", **key})
    expect(chat.box).to_have_value("你好")
    chat.box.dispatch_event("keydown", {"key": "Enter"})
    expect(chat.questions).to_have_text(["你好"])


def test_enter_is_a_new_line_on_a_touch_screen(visit):
    chat = visit(has_touch=True, is_mobile=True)
    chat.send("One")
    expect(chat.box).to_have_value("One\n")
    chat.button("Send").tap()
    chat.ends()


def test_each_chat_keeps_its_own_draft_across_reloads(chat):
    chat.ask("Hello")
    chat.box.fill("For the old chat")
    chat.button("New chat").click()
    expect(chat.box).to_have_value("")
    chat.box.fill("For a new chat")
    chat.page.reload()
    expect(chat.box).to_have_value("For a new chat")
    chat.links.first.click()
    expect(chat.box).to_have_value("For the old chat")


def test_a_message_that_cannot_be_sent_returns_to_the_box(chat, expected_errors):
    expected_errors.append("ERR_INTERNET_DISCONNECTED")
    chat.page.context.set_offline(True)
    chat.send("Keep me")
    expect(chat.alert).to_contain_text("could not be reached")
    expect(chat.box).to_have_value("Keep me")
    expect(chat.questions).to_have_count(0)
    chat.page.context.set_offline(False)
    chat.button("Try again").click()
    chat.ends()
    chat.page.reload()
    expect(chat.box).to_have_value("")


def test_a_retry_after_a_lost_response_does_not_ask_twice(chat, provider, expected_errors):
    expected_errors.append("ERR_FAILED")
    script = provider.script([Say("Once.")])
    chat.page.route("**/-/html*", lambda route: (route.fetch(), route.abort()), times=1)
    chat.send(script.marker)
    chat.button("Try again").click()
    chat.ends()
    expect(chat.questions).to_have_count(1)
    assert len(script.requests) == 1


def test_being_signed_out_offers_to_sign_in_and_keeps_the_draft(visit, expected_errors):
    expected_errors.append("401")
    chat = visit("/members/", user="ann")
    chat.page.context.clear_cookies(name="sessionid")
    chat.send("Keep me")
    expect(chat.alert).to_contain_text("signed out")
    expect(chat.root.get_by_role("link", name="Sign in")).to_have_attribute(
        "href", re.compile("next=/members/")
    )
    chat.page.request.get("/sign-in/bob")
    chat.page.goto("/members/")
    expect(chat.box).to_have_value("")
    chat.page.request.get("/sign-in/ann")
    chat.page.goto("/members/")
    expect(chat.box).to_have_value("Keep me")


def test_a_guests_drafts_follow_them_when_they_sign_in(chat):
    chat.ask("Hello")
    chat.box.fill("For the old chat")
    chat.button("New chat").click()
    expect(chat.box).to_have_value("")
    chat.box.fill("For a new chat")

    chat.page.request.get("/sign-in/drafter")
    chat.page.reload()

    expect(chat.box).to_have_value("For a new chat")
    chat.box.fill("")
    chat.page.reload()
    expect(chat.box).to_have_value("")
    chat.links.first.click()
    expect(chat.box).to_have_value("For the old chat")
    chat.page.request.get("/sign-in/someone-else")
    chat.page.goto("/lab/")
    expect(chat.box).to_have_value("")


def test_being_over_a_limit_says_when_to_return(visit, expected_errors):
    expected_errors.append("429")
    chat = visit("/rationed/")
    chat.ask("One")
    chat.send("Two")
    expect(chat.alert).to_contain_text("limit")
    expect(chat.box).to_have_value("Two")
    expect(chat.button("Try again")).to_be_visible()


def test_files_are_picked_pasted_and_dropped_and_outlive_a_reload_and_an_edit(chat, provider):
    script = provider.script([Say("Seen.")], [Say("Seen again.")])
    pick(chat, "dot.png", PIXEL)
    chat.box.evaluate(GIVE_FILE, "paste")
    chat.box.evaluate(GIVE_FILE, "drop")
    expect(chat.root.get_by_role("progressbar")).to_have_count(0)
    chat.page.reload()
    expect(chat.root.locator(".cs-tray .cs-file")).to_have_text(["dot.png", "paste.txt", "drop.txt"])
    chat.button("Remove the file").click()
    chat.ask(script.marker)
    expect(chat.log.get_by_role("img", name="dot.png")).to_have_js_property("naturalWidth", 1)
    chat.button("Edit").click()
    chat.page.keyboard.type(" again\n")
    chat.shows("Seen again.")
    for request in script.requests:
        assert "Sent by paste" in str(request.body)
        assert "Sent by drop" not in str(request.body)


def test_a_refused_file_says_why(chat, expected_errors):
    expected_errors.append("415")
    pick(chat, "program.exe", b"MZ\x90\x00" + bytes(200))
    expect(chat.alert).to_contain_text("program.exe")
    pick(chat, "huge.txt", b"a" * (10 * 1024 * 1024 + 1))
    expect(chat.alert).to_contain_text("too large")
    expect(chat.root.locator(".cs-tray .cs-file")).to_have_count(0)


def test_typing_during_an_answer_is_left_alone(chat, provider):
    hold = Hold()
    chat.send(provider.script([Say("Wait"), hold, Say(" for it.")]).marker)
    chat.shows("Wait")
    chat.box.fill("Next question")
    hold.release()
    chat.ends()
    again = Chat(chat.page.context.new_page())
    again.page.goto(chat.page.url)
    expect(again.box).to_have_value("Next question")


def test_a_message_that_fails_after_leaving_its_chat_is_kept_with_what_followed(chat, expected_errors):
    expected_errors.append("ERR_FAILED")
    chat.ask("Hello")
    held = []
    chat.page.route("**/-/html*", lambda route: held.append(route))
    with chat.page.expect_request("**/-/html*"):
        chat.send("Keep me")
    chat.box.fill("And me")
    chat.button("New chat").click()
    expect(chat.box).to_have_value("")
    held[0].abort()

    chat.links.first.click()
    expect(chat.box).to_have_value("Keep me\nAnd me")
