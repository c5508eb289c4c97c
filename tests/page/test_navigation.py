"""The list of chats, and scrolling."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.provider import Hold, Say

PHONE = {"width": 390, "height": 700}
LINES = "".join(f"Line {number}.\n\n" for number in range(60))


@pytest.fixture(scope="module")
def regular(site):
    site.manage("shell", "-c", "from tests.page.seed import regular; regular('regular')")
    return "regular"


def test_the_list_pages_and_searches(visit, regular):
    chat = visit(user=regular)
    expect(chat.links).to_have_count(30)
    chat.links.last.scroll_into_view_if_needed()
    expect(chat.links).to_have_count(41)
    search = chat.root.get_by_role("searchbox")
    search.fill("nothing like it")
    expect(chat.root.get_by_text("No chats match.")).to_be_visible()
    search.fill("topic 17")
    expect(chat.links).to_have_text(["chat-17"])
    chat.links.click()
    chat.shows("Topic 17.")
    expect(chat.links).to_have_attribute("aria-current", "page")
    expect(chat.page).to_have_url(re.compile(r"\?chat=chat-17$"))


def test_rename_and_delete(chat):
    chat.ask("Hello")
    chat.root.get_by_label("Rename or delete").click()
    chat.root.get_by_label("Title").fill("<i>Tea</i>")
    chat.button("Rename").click()
    expect(chat.links).to_have_text(["<i>Tea</i>"])
    chat.page.on("dialog", lambda dialog: dialog.accept())
    chat.root.get_by_label("Rename or delete").click()
    chat.button("Delete").click()
    expect(chat.links).to_have_count(0)
    expect(chat.questions).to_have_count(0)
    expect(chat.page).to_have_url(re.compile("/lab/$"))


def test_on_a_phone_the_list_is_a_drawer(visit):
    chat = visit(viewport=PHONE)
    chat.ask("Hello")
    expect(chat.links).to_have_count(0)
    chat.button("Chats").click()
    expect(chat.links).to_have_text(["Hello"])
    chat.page.keyboard.press("Escape")
    expect(chat.button("Chats")).to_be_focused()


def test_earlier_messages_load_without_moving_the_view(visit, regular):
    chat = visit("/lab/?chat=long", user=regular)
    expect(chat.questions).to_have_count(10)
    assert chat.below < 2
    first = chat.root.get_by_text("Message 30", exact=True).element_handle()
    before = first.evaluate(
        "first => (first.closest('[role=log]').scrollTop = 0, first.getBoundingClientRect().y)"
    )
    expect(chat.questions).to_have_count(20)
    chat.frames()
    assert first.bounding_box()["y"] == pytest.approx(before, abs=2)


def test_the_question_moves_to_the_top_and_the_answer_grows_below(chat, provider):
    marker = provider.script([Say(LINES)]).marker
    chat.ask(marker)
    chat.ask("Again")
    chat.frames()
    assert 0 <= chat.questions.last.bounding_box()["y"] - chat.log.bounding_box()["y"] < 40
    expect(chat.button("Jump to the latest")).to_be_visible()


def test_scrolling_up_holds_and_following_resumes_only_at_the_bottom(visit, provider):
    chat, holds = visit(viewport=PHONE), [Hold() for _ in range(3)]
    steps = [step for number, hold in enumerate(holds) for step in (hold, Say(f"{LINES}Mark {number}.\n\n"))]
    chat.send(provider.script([Say(LINES), *steps]).marker)

    def grow(number):
        holds[number].release()
        chat.shows(f"Mark {number}.")

    chat.button("Jump to the latest").click()
    grow(0)
    assert chat.below < 2

    chat.log.hover()
    chat.page.mouse.wheel(0, -300)
    expect(chat.button("Jump to the latest")).to_be_visible()
    chat.page.wait_for_function(
        "log => log.scrollHeight - log.clientHeight - log.scrollTop > 298", arg=chat.log.element_handle()
    )
    held = chat.scroll_top
    grow(1)
    assert chat.scroll_top == pytest.approx(held, abs=2)

    chat.page.mouse.wheel(0, 100_000)
    expect(chat.button("Jump to the latest")).to_be_hidden()
    grow(2)
    assert chat.below < 2


def test_streaming_touches_only_the_live_part(chat, provider):
    hold = Hold()
    chat.ask("A very large prompt. " * 4000)
    chat.send(
        provider.script([Say("Begun"), hold, Say(*[" and **more**"] * 20, " done", gap=0.005), Hold()]).marker
    )
    chat.shows("Begun")
    chat.log.evaluate(
        """log => {
          window.outside = 0;
          const live = [...log.querySelectorAll(".cs-markdown")].at(-1);
          const isOutside = (change) => !live.contains(change.target);
          new MutationObserver((changes) => (outside += changes.filter(isOutside).length))
            .observe(log, { childList: true, subtree: true, characterData: true });
        }"""
    )
    hold.release()
    chat.shows("done")
    assert chat.page.evaluate("outside") == 0
