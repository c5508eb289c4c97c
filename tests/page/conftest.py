import pytest

from tests.page.chat import CHROMIUM, Chat, chromium
from tests.support.needs import require


@pytest.fixture(scope="package")
def server(site):
    return site.serve("daphne", settings={"ROOT_URLCONF": "tests.page.urls"})


# Playwright keeps an event loop running in this thread, which other modules' database tests cannot have.
@pytest.fixture(scope="module")
def browser(server):
    require(CHROMIUM, "Chromium is not installed.")
    with chromium() as browser:
        yield browser


@pytest.fixture
def expected_errors():
    """A test adds the words of the console errors that it means to cause."""
    return []


@pytest.fixture
def visit(browser, server, expected_errors):
    """Opens a page as a new visitor. Console errors, which include CSP violations, fail the test."""
    contexts, errors = [], []

    def visit(path="/lab/", user=None, **options):
        context = browser.new_context(base_url=server.url, **options)
        contexts.append(context)
        context.set_default_timeout(15_000)
        context.on("console", lambda message: message.type == "error" and errors.append(message.text))
        context.on("weberror", lambda error: errors.append(error.error.stack or str(error.error)))
        if user:
            context.request.get(f"/sign-in/{user}")
        page = context.new_page()
        page.goto(path)
        return Chat(page)

    yield visit
    for context in contexts:
        context.close()
    assert [error for error in errors if not any(words in error for words in expected_errors)] == []


@pytest.fixture
def chat(visit):
    return visit()
