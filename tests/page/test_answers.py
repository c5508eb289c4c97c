"""Sending, and following an answer through whatever happens to it."""

import re

from playwright.sync_api import expect

from tests.page.chat import Chat
from tests.rendering.answers import answer
from tests.support.provider import Call, Hold, HttpError, Say, Think

MARKDOWN = "answer => answer.querySelector('.cs-markdown').innerHTML"


def halfway(chat, provider, first="First half.", second=" Second half."):
    hold = Hold()
    script = provider.script([Say(first), hold, Say(second)], [Say("Another.")])
    chat.send(script.marker)
    chat.shows("First half.")
    return hold


def test_a_question_is_echoed_answered_listed_and_given_a_url(chat, provider):
    hold = Hold()
    question = f"<b>Hi</b> {provider.script([hold, Say('Hello ', '**there**.')]).marker}"
    chat.send(question)
    expect(chat.questions).to_have_text([question])
    expect(chat.answer).to_contain_text("Working on it")
    expect(chat.button("Stop")).to_be_visible()
    expect(chat.button("Send")).to_be_hidden()
    hold.release()
    chat.ends()
    expect(chat.answer.locator("strong")).to_have_text("there")
    expect(chat.root.get_by_role("status")).to_have_text("The answer is complete.")
    expect(chat.box).to_be_focused()
    expect(chat.links).to_have_text([question])
    expect(chat.page).to_have_url(re.compile(r"/lab/\?chat=\w+"))
    expect(chat.page).to_have_title(f"{question} · Chat")


def test_the_live_answer_is_the_same_html_as_the_stored_one(chat, provider):
    chat.ask(provider.script([Say("😀 a < b &amp; *😀", "*\n\n", *answer("mixed", 700), gap=0.002)]).marker)
    live = chat.answer.evaluate(MARKDOWN)
    chat.page.reload()
    assert "<table>" in live
    assert live == chat.answer.evaluate(MARKDOWN)


def test_stop_keeps_the_text_and_offers_to_try_again(chat, provider):
    halfway(chat, provider)
    chat.button("Stop").click()
    chat.ends("stopped")
    expect(chat.answer).to_contain_text(re.compile(r"First half\.\s+This answer was stopped"))
    chat.button("Try again").click()
    chat.shows("Another.")
    expect(chat.answers).to_have_count(1)


def test_a_reload_joins_the_answer_in_one_paint(chat, provider):
    hold = Hold()
    chat.send(
        provider.script([Say(*answer("mixed", 300), "\n\nSo far", gap=0.001), hold, Say(", so good.")]).marker
    )
    chat.shows("So far")
    chat.page.add_init_script(
        """window.sizes = new Set();
        new MutationObserver(() => sizes.add(document.querySelector(".cs-markdown")?.textContent.length))
          .observe(document, { childList: true, subtree: true, characterData: true })"""
    )
    chat.page.reload()
    chat.shows("So far")
    assert len(chat.page.evaluate("[...sizes].filter(Boolean)")) == 1
    hold.release()
    chat.ends()
    chat.shows("So far, so good.")


def test_going_offline_and_back_loses_and_doubles_nothing(chat, provider, expected_errors):
    expected_errors.append("ERR_INTERNET_DISCONNECTED")
    hold = halfway(chat, provider)
    chat.page.context.set_offline(True)
    expect(chat.alert).to_contain_text("Reconnecting")
    hold.release()
    chat.page.context.set_offline(False)
    chat.ends()
    expect(chat.answer.locator(".cs-parts")).to_have_text("First half. Second half.")
    expect(chat.alert).to_have_text("")
    expect(chat.questions).to_have_count(1)


def test_a_server_that_dies_leaves_an_interrupted_answer(visit, provider, site, expected_errors):
    expected_errors.append("net::ERR_")
    doomed = site.serve("uvicorn", settings={"CHAT_STREAM": {"LEASE_SECONDS": 2}})
    chat = visit(f"{doomed.url}/lab/")
    halfway(chat, provider)
    doomed.kill()
    expect(chat.alert).to_contain_text("Reconnecting")
    doomed.start()
    expect(chat.answer).to_contain_text("interrupted", timeout=40_000)
    chat.shows("First half.")
    chat.button("Try again").click()
    chat.shows("Another.")
    doomed.stop()


def test_a_second_tab_joins_and_both_see_later_turns(chat, provider):
    hold = halfway(chat, provider)
    other = Chat(chat.page.context.new_page())
    other.page.goto(chat.page.url)
    other.shows("First half.")
    hold.release()
    for tab in (chat, other):
        tab.shows("First half. Second half.")
        tab.ends()
    other.ask("And now?")
    chat.shows("Another.")
    expect(chat.questions).to_have_count(2)


def test_sending_during_an_answer_stops_it_first(chat, provider):
    halfway(chat, provider)
    chat.ask("Never mind")
    chat.shows("Another.")
    expect(chat.answers.first).to_have_attribute("data-status", "stopped")


def test_an_answer_never_lands_in_another_chat(chat, provider):
    hold = halfway(chat, provider)
    chat.button("New chat").click()
    expect(chat.answers).to_have_count(0)
    chat.ask("Something else")
    hold.release()
    chat.links.last.click()
    chat.shows("First half. Second half.")
    chat.page.go_back()
    expect(chat.root.locator(".cs-parts")).to_have_text(["Hello there."])


def test_a_selection_and_opened_reasoning_stay_put(chat, provider):
    hold = Hold()
    script = provider.script(
        [Think("Let me see."), Say("One.\n\nTwo **and"), hold, Say("** three.\n\n- Four")]
    )
    chat.send(script.marker)
    chat.shows("Two and")
    expect(chat.answer.get_by_text("Let me see.")).to_be_hidden()
    chat.answer.get_by_text("Reasoning").click()
    chat.answer.get_by_text("One.").select_text()
    hold.release()
    chat.ends()
    assert chat.page.evaluate("getSelection().toString()") == "One."
    expect(chat.answer.get_by_text("Let me see.")).to_be_visible()


def test_a_failure_is_masked_and_can_be_retried(chat, provider):
    chat.ask(provider.script([HttpError(400, "secret detail")], [Say("Better.")]).marker, "failed")
    expect(chat.answer).not_to_contain_text("secret detail")
    chat.button("Try again").click()
    chat.shows("Better.")


def test_an_approval_shows_its_arguments_and_survives_a_reload(chat, provider):
    chat.ask(provider.script([Call("refund", {"order_id": 2})], [Say("Refunded.")]).marker, "paused")
    chat.page.reload()
    expect(chat.answer.get_by_role("group")).to_contain_text(re.compile(r"Refund order 2\?\s+order_id\s*2"))
    chat.button("Approve").dblclick()
    chat.shows("Refunded.")
    chat.ends()
    expect(chat.answers).to_have_count(1)
    expect(chat.answer.locator(".cs-raw")).to_contain_text('"refunds": 1')


def test_an_approval_can_be_declined_or_passed_over(chat, provider):
    for move_on in (lambda: chat.button("Decline").click(), lambda: chat.send("Forget it")):
        chat.ask(provider.script([Call("refund", {"order_id": 2})], [Say("All right.")]).marker, "paused")
        move_on()
        chat.shows("All right.")
        chat.ends()
        expect(chat.button("Approve")).to_have_count(0)
    expect(chat.root.get_by_text("Not approved", exact=True)).to_have_count(2)


def test_a_staff_decision_reaches_the_open_page(chat, provider, site):
    chat.ask(provider.script([Call("pay_out", {"amount": "4321"})], [Say("Paid.")]).marker, "paused")
    chat.shows("Waiting for a member of staff")
    chat.page.evaluate(
        "endings = []; addEventListener('chat-stream:end', (e) => endings.push(e.detail.status))"
    )
    site.manage("shell", "-c", "from tests.page.seed import approve; approve('4321')")
    chat.shows("Paid.")
    expect(chat.root.get_by_role("status")).to_have_text("The answer is complete.")
    assert chat.page.evaluate("endings") == ["completed"]


def test_progress_sources_files_and_transient_data_show(chat, provider):
    chat.page.evaluate("addEventListener('chat-stream:data', (event) => (window.heard = event.detail))")
    calls = [Call("count", {"to": 41, "gap": 0.03})], [Call("decorate", {})], [Say("Done.")]
    chat.send(provider.script(*calls).marker)
    expect(chat.answer.locator("[data-phase=running] small").first).to_have_text(re.compile(r"\d+"))
    chat.ends()
    expect(chat.answer.get_by_role("link", name="A page")).to_have_attribute("href", "https://example.com/a")
    report = chat.answer.get_by_role("link", name="report.csv").get_attribute("href")
    assert chat.page.request.get(report).text() == "a,b\n"
    assert chat.page.evaluate("heard") == {"name": "toast", "data": "Working"}


def test_edit_and_regenerate_keep_every_version(chat, provider):
    marker = provider.script([Say("One.")], [Say("Two.")], [Say("Three.")]).marker
    chat.ask(f"Old {marker}")
    chat.button("Regenerate").click()
    chat.shows("Two.")
    expect(chat.answer.get_by_role("group", name="Version 2 of 2")).to_be_visible()
    chat.button("Edit").click()
    editor = chat.root.get_by_role("textbox", name="Edit your message")
    expect(editor).to_have_value(f"Old {marker}")
    editor.fill(f"New {marker}")
    editor.press("Enter")
    chat.shows("Three.")
    chat.ends()
    expect(chat.questions).to_have_text([f"New {marker}"])
    chat.button("Previous version").click()
    expect(chat.questions).to_have_text([f"Old {marker}"])
    chat.shows("Two.")
    chat.button("Previous version").click()
    chat.shows("One.")


def test_thumbs_are_kept_and_copy_gives_the_markdown_or_the_code(visit, provider):
    chat = visit(permissions=["clipboard-read", "clipboard-write"])
    text = "Run **this**:\n\n```sh\necho '<a>'\n```"
    chat.ask(provider.script([Say(text)]).marker)
    for button, copied in ((chat.button("Copy"), text), (chat.root.locator(".cs-copy-code"), "echo '<a>'")):
        button.click()
        expect(button).to_contain_class("cs-copied")
        assert chat.page.evaluate("navigator.clipboard.readText()") == copied
    chat.button("Bad answer").click()
    expect(chat.button("Bad answer")).to_have_attribute("aria-pressed", "true")
    chat.page.reload()
    expect(chat.button("Bad answer")).to_have_attribute("aria-pressed", "true")
    chat.button("Bad answer").click()
    expect(chat.button("Bad answer")).to_have_attribute("aria-pressed", "false")
