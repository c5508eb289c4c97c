"""A person at the chat page, in Chromium."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium")

expect.set_options(timeout=15_000)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


class Chat:
    def __init__(self, page, within="body"):
        self.page = page
        self.root = page.locator(f"{within} chat-stream")
        self.box = self.root.get_by_role("textbox", name="Message", exact=True)
        self.log = self.root.get_by_role("log")
        self.questions = self.root.locator(".cs-bubble")
        self.answers = self.root.locator(".cs-answer")
        self.answer = self.answers.last
        self.alert = self.root.get_by_role("alert")
        self.links = self.root.get_by_role("navigation").get_by_role("link")

    def button(self, name):
        return self.root.get_by_role("button", name=name, exact=True).last

    def send(self, text):
        self.box.fill(text)
        self.box.press("Enter")

    def ask(self, text, status="completed"):
        count = self.answers.count()
        self.send(text)
        expect(self.answers).to_have_count(count + 1)
        self.ends(status)

    def shows(self, text):
        expect(self.answer.locator(".cs-parts")).to_contain_text(text)

    def ends(self, status="completed"):
        expect(self.answer).to_have_attribute("data-status", status)
        expect(self.button("Stop")).to_be_hidden()

    def frames(self):
        """Let layout and scrolling settle."""
        self.page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    @property
    def scroll_top(self):
        self.frames()
        return self.log.evaluate("log => log.scrollTop")

    @property
    def below(self):
        self.frames()
        return self.log.evaluate("log => log.scrollHeight - log.clientHeight - log.scrollTop")
