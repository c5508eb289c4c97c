import re
from html.parser import HTMLParser

import pytest

from chat_stream.rendering.markdown import render_markdown


def elements(html):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(html)
    return found


@pytest.mark.parametrize(
    "source",
    [
        "<script>alert(1)</script>",
        '<div hx-get="/x" hx-trigger="load" data-action="stop">x</div>',
        "<img src=x onerror=alert(1)>",
        "[a](javascript:alert(1))",
        "[a](JaVaScRiPt&colon;alert(1))",
        "[a](java&#9;script:alert(1))",
        "[a](data:image/png;base64,AAAA)",
        "<javascript:alert(1)>",
        "![a](javascript:alert(1))",
        '[a](/x "\\" hx-get=\\"/y")',
        '```"><script>x</script>\n<script>x</script>\n```',
        "```html\n<script>x</script>\n```",
        "| a |\n|:-:|\n| <b style=x>b</b> |",
    ],
)
def test_text_never_becomes_active(source):
    for tag, attributes in elements(render_markdown(source)):
        assert tag not in ("script", "img", "b")
        assert set(attributes) <= {"dir", "class", "href", "title", "target", "rel", "type", "tabindex"}
        assert not re.match(r"(?i)\s*(javascript|data):", attributes.get("href", ""))


@pytest.mark.parametrize(
    "url", ["https://other.example/?order=1", "/logout", "//other.example/a", "https://cdn.example/ok/../no"]
)
def test_an_image_is_a_link_unless_its_place_is_allowed(url):
    html = render_markdown(f"![chart]({url})", ["https://cdn.example/ok/"])
    assert [(tag, attributes.get("href")) for tag, attributes in elements(html)] == [("p", None), ("a", url)]
    assert ">chart</a>" in html


def test_an_allowed_image_loads():
    html = render_markdown("![chart](https://cdn.example/ok/a.png)", ["https://cdn.example/ok/"])
    assert ("img", {"src": "https://cdn.example/ok/a.png", "alt": "chart"}) in elements(html)


@pytest.mark.parametrize(
    ("source", "url"),
    [
        ("See https://example.com/a?b=1&c=2.", "https://example.com/a?b=1&c=2"),
        ("(https://example.com/Tea_(drink))", "https://example.com/Tea_(drink)"),
        ("请看https://example.com/a，谢谢", "https://example.com/a"),
        ("[https://a.example](https://b.example)", "https://b.example"),
    ],
)
def test_bare_urls_are_linked_without_the_punctuation_after_them(source, url):
    assert [each["href"] for tag, each in elements(render_markdown(source)) if tag == "a"] == [url]


def test_alignment_is_a_class_since_a_strict_csp_refuses_styles():
    assert ("td", {"class": "cs-right"}) in elements(render_markdown("| a |\n|--:|\n| 1 |"))


def test_emphasis_works_beside_chinese_punctuation():
    assert "<strong>退款（已完成）</strong>请查收" in render_markdown("**退款（已完成）**请查收")


def test_code_is_highlighted_and_keeps_its_text():
    html = render_markdown("```python\n\nif a < 1:  # why\n\tpass\n```")
    assert '<span class="cs-keyword">if</span>' in html
    assert re.sub("<[^>]*>", "", html.partition("<code>")[2]) == "\nif a &lt; 1:  # why\n\tpass"


def test_an_unknown_language_is_plain():
    assert "<code>if a</code>" in render_markdown("```nonesuch\nif a\n```")


def test_a_wide_table_of_short_rows_is_not_padded_out():
    source = "|a" * 250 + "|\n" + "|-" * 250 + "|\n" + "x\n" * 250

    assert len(render_markdown(source)) < 10 * len(source)


def test_emphasis_nests_only_so_deep():
    assert len(elements(render_markdown("*" * 1000 + "a" + "*" * 1000 + " x"))) < 30
