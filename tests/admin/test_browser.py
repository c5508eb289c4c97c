"""The admin in Chromium, under the demo's Content Security Policy."""

import pytest
from playwright.sync_api import expect

from tests.admin.rows import ROOT
from tests.page.chat import CHROMIUM, chromium
from tests.support.needs import require
from tests.support.provider import Call, Hold, Say
from tests.support.servers import ROOT as CHECKOUT
from tests.support.visitor import Visitor

AXE = CHECKOUT / "tests/js/node_modules/axe-core/axe.min.js"
OURS = ".csa-head, .csa-columns, .csa-charts, .csa-ranking, .csa-period, .csa-badge"


@pytest.fixture(scope="module")
def browser(daphne):
    require(CHROMIUM, "Chromium is not installed.")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, daphne):
    """A superuser's tab. Console errors, which include CSP violations, fail the test."""
    errors = []
    with browser.new_context(base_url=daphne.url) as context:
        context.route("**/favicon.ico", lambda route: route.fulfill(status=204))
        context.on("console", lambda message: message.type == "error" and errors.append(message.text))
        context.on("weberror", lambda error: errors.append(str(error.error)))
        context.request.get("/sign-in/staff")
        yield context.new_page()
    assert errors == []


def open_chat(page, visitor):
    page.goto(f"{ROOT}/chat/?q={visitor.chat}")
    page.locator(".field-name a").click()


def test_staff_watch_an_answer_grow_and_stop_it(page, daphne, provider):
    visitor, hold = Visitor(daphne.url), Hold()
    script = provider.script([Say("It is "), hold, Say("**coming**"), Hold()])
    reply = visitor.send(script.marker).until(text="It is")

    open_chat(page, visitor)
    expect(page.locator(".cs-answer")).to_contain_text("It is")
    hold.release()
    expect(page.locator(".cs-answer strong")).to_have_text("coming")
    page.get_by_role("button", name="Stop the answer").click()

    expect(page.locator(".messagelist")).to_contain_text("told to stop")
    expect(page.locator(".cs-answer")).to_have_attribute("data-status", "stopped")
    assert reply.read().types[-1] == "abort"


def test_a_watched_answer_ends_as_the_stored_page(page, daphne, provider):
    visitor, hold = Visitor(daphne.url), Hold()
    script = provider.script([Call("add", {"a": 1200, "b": 34})], [Say("Sum"), hold, Say("med.")])
    reply = visitor.send(script.marker).until(text="Sum")
    open_chat(page, visitor)
    expect(page.locator(".cs-answer")).to_contain_text("Sum")

    hold.release()

    expect(page.locator(".csa-facts")).to_contain_text("completed")
    expect(page.get_by_role("button", name="Stop the answer")).to_be_hidden()
    page.locator(".cs-tool summary").click()
    expect(page.get_by_text('"sum": 1234')).to_be_visible()
    assert reply.read().text == "Summed."


def test_an_approval_from_the_queue_reaches_the_visitor(page, daphne, provider):
    visitor = Visitor(daphne.url)
    script = provider.script([Call("pay_out", {"amount": 7654})], [Say("Paid.")])
    visitor.send(script.marker).read()

    page.goto(f"{ROOT}/approvalrequest/")
    page.get_by_role("link", name="Pay out 7654?").click()
    page.get_by_role("button", name="Approve").click()

    expect(page.locator(".messagelist")).to_contain_text("Approved.")
    assert visitor.resume(after=0).read().text == "Paid."


@pytest.mark.parametrize(("system", "theme"), [("dark", "light"), ("light", "dark")])
def test_every_page_is_accessible_in_the_chosen_theme(page, daphne, provider, system, theme):
    require(AXE.exists(), "axe-core is not installed.")
    visitor = Visitor(daphne.url, name="owner")
    script = provider.script([Say("Let me see."), Call("fail", {})], [Call("pay_out", {"amount": 50})])
    visitor.send(script.marker).read()
    page.emulate_media(color_scheme=system)
    page.add_init_script(f"localStorage.setItem('theme', '{theme}')")

    def check():
        page.wait_for_load_state()
        page.evaluate(AXE.read_text())
        violations = page.evaluate("ours => axe.run(ours, { preload: false })", OURS)["violations"]
        assert [(each["id"], each["nodes"][0]["html"]) for each in violations] == [], page.url

    for name in ("chat", "run", "approvalrequest", "modelcall"):
        page.goto(f"{ROOT}/{name}/")
        check()
        with page.expect_navigation():
            page.locator("#result_list tbody th a").first.click()
        check()
