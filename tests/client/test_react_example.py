"""examples/react, built with Vite and run in Chromium against the demo's assistant."""

import os
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.needs import require
from tests.support.node import require_node
from tests.support.provider import Call, Hold, HttpError, Say
from tests.support.servers import ROOT, Process, free_port

from .network import Network

EXAMPLE = ROOT / "examples" / "react"
VITE = ["node", EXAMPLE / "node_modules" / "vite" / "bin" / "vite.js"]


@pytest.fixture(scope="module")
def vite(daphne, tmp_path_factory):
    require_node(EXAMPLE)
    folder, port = tmp_path_factory.mktemp("react"), free_port()
    project = [EXAMPLE, "--outDir", folder / "dist"]
    subprocess.run([*VITE, "build", *project], check=True)
    command = [*VITE, "preview", *project, "--host", "127.0.0.1", "--port", str(port)]
    server = Process(command, port, folder / "vite.log", {**os.environ, "DJANGO_URL": daphne.url})
    yield server
    server.stop()


@pytest.fixture(scope="module")
def chromium():
    require(path := shutil.which("chromium"), "Chromium is not installed.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def network(vite):
    with Network(vite) as network:
        yield network


@pytest.fixture
def page(chromium, network):
    errors = []
    with chromium.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(network.url)
        yield page
    assert errors == []


def send(page, text):
    page.get_by_label("Message").fill(text)
    press(page, "Send")


def press(page, name):
    page.get_by_role("button", name=name).click()


def expect_answers(page, *texts, busy=False):
    expect(page.locator(".assistant > p")).to_have_text(list(texts), timeout=30_000)
    expect(page.get_by_role("log")).to_have_attribute("aria-busy", str(busy).lower(), timeout=30_000)


def test_an_answer_survives_a_reload_and_a_cut_connection(page, network, provider):
    script = provider.script([Say("<b>Half"), hold := Hold(), Say(" done", ".")])
    send(page, script.marker)
    expect_answers(page, "<b>Half", busy=True)
    page.reload()
    expect_answers(page, "<b>Half", busy=True)
    network.cuts = [b" done"]
    hold.release()
    expect_answers(page, "<b>Half done.")
    page.reload()
    expect_answers(page, "<b>Half done.")
    assert (network.cuts, len(script.requests)) == ([], 1)


def test_an_approval_survives_a_reload(page, provider):
    script = provider.script([Say("Asking."), Call("refund_order", {"order_id": 1})], [Say("Refunded.")])
    send(page, script.marker)
    expect_answers(page, "Asking.")
    page.reload()
    expect(page.get_by_role("group")).to_contain_text("Refund order 1 in full?")
    press(page, "Approve")
    expect_answers(page, "Asking.", "Refunded.")
    expect(page.get_by_role("group")).to_contain_text('"refunded"')


def test_stop_reaches_the_provider_and_keeps_the_text(page, provider):
    script = provider.script([Say("Half"), Hold()])
    send(page, script.marker)
    expect_answers(page, "Half", busy=True)
    press(page, "Stop")
    expect_answers(page, "Half")
    assert script.requests[0].closed.wait(15)
    page.reload()
    expect_answers(page, "Half")


def test_a_failure_is_shown_and_can_be_regenerated(page, provider):
    script = provider.script([HttpError(400)], [Say("Better.")])
    send(page, script.marker)
    expect(page.get_by_role("alert")).to_contain_text("could not answer", timeout=30_000)
    press(page, "Regenerate")
    expect_answers(page, "Better.")
    expect(page.get_by_role("alert")).to_have_count(0)
