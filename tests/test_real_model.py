"""The demo against a real model. Set CHAT_MODEL and its variables, then `pytest -m real_model`."""

import os
from types import SimpleNamespace

import pytest

from tests.client.tabs import Tab
from tests.page.chat import Chat, chromium
from tests.support.node import running_node
from tests.support.servers import Site
from tests.support.visitor import Visitor

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(600)]

QUESTION = "Name one kind of tea, in one short sentence."


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    env = {"CHAT_MODEL": os.environ["CHAT_MODEL"], "DJANGO_SETTINGS_MODULE": "project.settings"}
    with Site(tmp_path_factory.mktemp("real"), SimpleNamespace(env={}), env=env) as site:
        yield site.serve()


def test_the_real_client_gets_an_answer_that_is_stored(demo):
    with running_node() as node:
        tab = Tab(node, Visitor(demo.url, "/api/chat"), "7", None).say(QUESTION)

        assert tab.status == "completed" and tab.texts[-1].strip()
        tab.assert_matches_the_server()
        print(tab.texts[-1])


def test_the_page_gets_an_answer_that_survives_a_reload(demo):
    with chromium() as browser:
        page = browser.new_page()
        page.goto(demo.url)
        chat = Chat(page)
        chat.send(QUESTION)
        page.locator('.cs-answer[data-status="completed"]').wait_for(timeout=300_000)
        shown = chat.answer.locator(".cs-parts").inner_text()
        page.reload()

        assert shown.strip() and chat.answer.locator(".cs-parts").inner_text() == shown
        print(shown)
