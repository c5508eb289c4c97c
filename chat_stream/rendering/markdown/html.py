"""Markdown to sanitised HTML.

The dialect is CommonMark with tables, strikethrough and bare links. It leaves out what would let a late
line change an early one (reference links, underlined headings, tight lists), so that text can be drawn
once, as it arrives.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

import nh3
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext
from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from mdit_py_cjk_friendly import cjk_friendly

from .code import CLASSES, highlight
from .limits import limits
from .unfinished import Mended, mend

_BARE_URL = re.compile(r"(https?://[\w-](?:[\w\-.~:/?#@!$&*+,;=%]|\(\w*\))*(?<![.:?!*,;~]))", re.ASCII)
_HEADINGS = {"h1": "h3", "h2": "h4", "h3": "h5", "h4": "h6", "h5": "h6"}  # The page has its own h1 and h2.

# The parser already escapes raw HTML. This is the second lock: no hx-*, data-*, style or script URL.
_cleaner = nh3.Cleaner(
    tags={
        *("p", "h3", "h4", "h5", "h6", "blockquote", "ul", "ol", "li", "hr", "br", "pre", "code", "div"),
        *("table", "thead", "tbody", "tr", "th", "td", "a", "img", "em", "strong", "s", "span", "button"),
    },
    attributes={
        "*": {"dir"},
        "a": {"href", "title"},
        "img": {"src", "alt"},
        "ol": {"start"},
        "pre": {"tabindex"},
        "div": {"tabindex"},
    },
    allowed_classes={
        "div": {"cs-code", "cs-code-head", "cs-table"},
        "button": {"cs-copy-code"},
        "code": {"cs-unfinished"},
        "span": set(CLASSES.values()),
        "th": {"cs-left", "cs-center", "cs-right"},
        "td": {"cs-left", "cs-center", "cs-right"},
    },
    set_tag_attribute_values={"a": {"target": "_blank"}, "button": {"type": "button"}},
    link_rel="noopener noreferrer nofollow",
    url_schemes={"http", "https", "mailto", "tel"},
)


@dataclass
class Document:
    """One parse of some Markdown."""

    source: str
    copy_label: str
    #: Images load only from URLs that start with one of these. The rest become links.
    image_prefixes: tuple[str, ...] = ()
    #: More text may follow.
    unfinished: bool = False
    #: Lines that were taken out of the first code fence of `source`.
    earlier_code: str = ""

    tokens: list[Token] = field(init=False)
    html: str = field(init=False)
    #: The last token that holds content: inline text, code or a rule.
    last: Token | None = field(init=False, default=None)
    mended: Mended | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        env = {"document": self}
        self.tokens = _parser.parse(self.source, env)
        self.html = _cleaner.clean(_parser.renderer.render(self.tokens, _parser.options, env))

    def is_open_fence(self, token: Token | None) -> bool:
        if not (self.unfinished and token and token is self.last and token.type == "fence" and token.map):
            return False
        lines = token.content.removesuffix("\n").count("\n") + bool(token.content)
        return token.map[1] - token.map[0] == lines + 1


def render_markdown(source: str, image_prefixes: Sequence[str] = ()) -> SafeString:
    return mark_safe(Document(source.replace("\r", ""), gettext("Copy"), tuple(image_prefixes)).html)


def _shape_blocks(state: StateCore) -> None:
    document: Document = state.env["document"]
    for token in state.tokens:
        token.block = token.hidden = False  # No white space between tags, and no tight lists.
        token.tag = _HEADINGS.get(token.tag, token.tag)
        if token.nesting == 0:
            document.last = token
        elif token.nesting == 1 and token.level == 0:
            token.attrs["dir"] = "auto"
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).replace("text-align:", "cs-")
    if document.unfinished and document.last and document.last.type == "inline":
        document.mended = mend(document.last.content)
        document.last.content = document.mended.text


def _shape_links(state: StateCore) -> None:
    for block in state.tokens:
        if block.children and ("://" in block.content or "![" in block.content):
            block.children = list(_with_links(block.children, state.env["document"].image_prefixes))


def _with_links(tokens: list[Token], image_prefixes: tuple[str, ...]) -> Iterator[Token]:
    """Turn bare URLs into links. Do the same to images: a URL that loads unasked can carry data out."""
    in_link = 0
    for token in tokens:
        in_link += token.nesting if token.tag == "a" else 0
        if token.type == "image" and not _may_load(url := str(token.attrs["src"]), image_prefixes):
            yield from _link(token.content or url, None if in_link else url)
        elif token.type == "text" and not in_link:
            for index, piece in enumerate(_BARE_URL.split(token.content)):
                yield from _link(piece, piece if index % 2 else None)
        else:
            yield token


def _may_load(url: str, prefixes: tuple[str, ...]) -> bool:
    return url.startswith(prefixes) and not re.search(r"(?i)(?:\.|%2e){2}|^//", url)


def _link(text: str, url: str | None) -> list[Token]:
    content = Token("text", "", 0, content=text)
    if url is None:
        return [content]
    return [Token("link_open", "a", 1, attrs={"href": url}), content, Token("link_close", "a", -1)]


def _code(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
    document: Document = env["document"]
    token = tokens[index]
    language = "".join(token.info.split()[:1])
    code = token.content.removesuffix("\n")
    if document.is_open_fence(token):
        body = f'<code class="cs-unfinished">{escape(code)}</code>'
    else:
        if document.earlier_code and token is next(each for each in tokens if each.type == "fence"):
            code = document.earlier_code + code
        body = f"<code>{highlight(code, language)}</code>"
    return (
        f'<div class="cs-code"><div class="cs-code-head"><span>{escape(language)}</span>'
        f'<button class="cs-copy-code">{escape(document.copy_label)}</button></div>'
        f'<pre tabindex="0">{body}</pre></div>'
    )


_parser = MarkdownIt("js-default", {"breaks": True}).use(cjk_friendly).use(limits)
_parser.disable(["reference", "lheading", "linkify", "replacements", "smartquotes"])
_parser.core.ruler.after("block", "shape_blocks", _shape_blocks)
_parser.core.ruler.push("shape_links", _shape_links)
_parser.add_render_rule("fence", _code)
_parser.add_render_rule("code_block", _code)
_parser.add_render_rule("softbreak", lambda *_: "<br>")
_parser.add_render_rule("hardbreak", lambda *_: "<br>")
_parser.add_render_rule("table_open", lambda *_: '<div class="cs-table" tabindex="0" dir="auto"><table>')
_parser.add_render_rule("table_close", lambda *_: "</table></div>")
