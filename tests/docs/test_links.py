import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.manual import DOCS, ROOT, sections

PAGES = sorted([*DOCS.glob("*.md"), *ROOT.glob("*.md")])


def anchor(heading):
    """As GitHub makes them."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def resolves(page, link):
    target = (page.parent / unquote(link.path)).resolve() if link.path else page
    return target.exists() and (not link.fragment or link.fragment in map(anchor, sections(target)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    links = [urlsplit(link) for section in sections(page).values() for link in section.links]
    assert [link.geturl() for link in links if not link.scheme and not resolves(page, link)] == []
