"""The chat as a guest in other pages, the demo's among them, and for every kind of reader."""

import pytest
from playwright.sync_api import expect

from tests.page.chat import Chat
from tests.rendering.answers import answer
from tests.support.needs import require
from tests.support.provider import Call, Hold, HttpError, Say, Think
from tests.support.servers import ROOT

AXE = ROOT / "tests/js/node_modules/axe-core/axe.min.js"


@pytest.mark.parametrize("htmx", ["", "2", "4"])
def test_two_chats_share_a_page_with_any_htmx(visit, provider, htmx, expected_errors):
    page = visit(f"/host/?htmx={htmx}").page
    first, second = Chat(page, "#first"), Chat(page, "#second")
    hold = Hold()
    first.send(
        provider.script([Call("where", {})], [Say("Left"), hold, Say(" side.")], [Say("Anew.")]).marker
    )
    second.ask("Hello")
    hold.release()
    first.shows("Left side.")
    first.ends()
    expect(first.answer.locator(".cs-raw")).to_have_text("order 7")
    expect(second.answer.locator(".cs-parts")).to_have_text("Hello there.")
    expect(page.locator("#third").get_by_role("link", name="Sign in to chat")).to_be_visible()
    expect(page.locator("script[src*=htmx]")).to_have_count(1)

    page.reload()
    first.button("Regenerate").click()
    first.shows("Anew.")
    first.button("Previous version").click()
    first.shows("Left side.")
    second.button("New chat").click()
    expect(second.answers).to_have_count(0)
    second.button("Chats").click()
    second.root.get_by_label("Rename or delete").click()
    second.root.get_by_label("Title").fill("Renamed")
    second.button("Rename").click()
    second.root.get_by_role("link", name="Renamed").click()
    second.shows("Hello there.")
    expect(first.answers).to_have_count(1)
    assert page.url.endswith(f"/host/?htmx={htmx}")

    expected_errors.append("404")
    page.context.clear_cookies(name="sessionid")
    first.button("Next version").click()
    expect(first.alert).to_contain_text("no such chat")
    first.shows("Left side.")


def test_removing_the_element_lets_go_of_its_stream(visit, provider):
    chat, script = visit("/impatient/"), provider.script([Say("Begun"), Hold()])
    chat.send(script.marker)
    chat.shows("Begun")
    chat.root.evaluate("chat => chat.remove()")
    assert script.requests[0].closed.wait(15)


def test_the_shop_shows_an_order_card_and_its_own_page_never_scrolls(visit, provider):
    chat = visit("/shop/", viewport={"width": 1000, "height": 600})
    replies = (
        [Call("lookup_order", {"order_id": 1})],
        [Call("refund_order", {"order_id": 1})],
        [Say("Done.\n\n" * 40)],
    )
    chat.box.focus()
    scrolled = chat.page.evaluate("scrollY")
    chat.ask(provider.script(*replies).marker, "paused")
    expect(chat.answer.locator(".order")).to_contain_text("Cast-iron teapot")
    chat.button("Approve").dispatch_event("click")
    expect(chat.page.locator("#orders .order").first).to_contain_text("Refunded")
    assert chat.page.evaluate("scrollY") == scrolled


def test_a_suggestion_is_sent_as_it_stands(visit):
    chat = visit("/")
    chat.box.fill("A draft that it would replace")
    expect(chat.button("Show my orders")).to_be_hidden()
    chat.box.clear()
    chat.button("Show my orders").click()
    expect(chat.questions).to_have_text(["Show my orders"])
    chat.ends()


def test_right_to_left_text_runs_right_to_left(chat, provider):
    chat.ask("مرحبا " + provider.script([Say("שלום", " עולם\n\n", "Hello")]).marker)
    directions = chat.log.locator(".cs-bubble, .cs-markdown p").evaluate_all(
        "all => all.map((each) => getComputedStyle(each).direction)"
    )
    assert directions == ["rtl", "rtl", "ltr"]


def serious_faults(page):
    page.evaluate(AXE.read_text())
    violations = page.evaluate("axe.run({ preload: false })")["violations"]
    return [
        (each["id"], [node["html"] for node in each["nodes"]])
        for each in violations
        if each["impact"] in ("serious", "critical")
    ]


@pytest.mark.parametrize(("scheme", "width"), [("light", 1200), ("dark", 390)])
def test_axe_finds_nothing_serious(visit, provider, scheme, width):
    require(AXE.exists(), "Run `npm install` in tests/js.")
    chat = visit("/", color_scheme=scheme, viewport={"width": width, "height": 2400}, reduced_motion="reduce")
    assert serious_faults(chat.page) == []
    script = provider.script(
        [HttpError(400)],
        [Think("Hm."), Call("lookup_order", {"order_id": 1}), Call("returns_policy", {})],
        [Say(*answer("mixed", 600))],
        [Call("refund_order", {"order_id": 1})],
        [Say("Half"), Hold()],
    )
    chat.ask(script.marker, "failed")
    chat.ask("Tell me more")
    chat.ask("Refund it", "paused")
    chat.answers.nth(1).locator("summary").nth(1).click()
    chat.button("Edit").click()
    assert serious_faults(chat.page) == []
    chat.button("Approve").click()
    chat.shows("Half")
    if width < 800:
        chat.button("Chats").click()
    chat.root.get_by_label("Rename or delete").click()
    assert serious_faults(chat.page) == []
    chat.page.goto("/shop/")
    assert serious_faults(chat.page) == []
