"""Syntax highlighting with a handful of classes, which a strict CSP allows and a theme can colour."""

from functools import cache
from html import escape
from itertools import groupby

from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name
from pygments.token import Token, _TokenType

# Highlighting is the slowest step by far, and some lexers are worse than linear.
MAX_HIGHLIGHTED_CHARS = 20_000

CLASSES = {
    Token.Comment: "cs-comment",
    Token.Keyword: "cs-keyword",
    Token.Operator.Word: "cs-keyword",
    Token.Generic.Deleted: "cs-keyword",
    Token.String: "cs-string",
    Token.Generic.Inserted: "cs-string",
    Token.Number: "cs-constant",
    Token.Name.Builtin: "cs-constant",
    Token.Name.Attribute: "cs-constant",
    Token.Name.Function: "cs-name",
    Token.Name.Class: "cs-name",
    Token.Name.Decorator: "cs-name",
    Token.Name.Tag: "cs-name",
}


def highlight(code: str, language: str) -> str:
    """Return `code` as HTML, coloured if Pygments knows the language."""
    language = language.lower()
    if len(code) > MAX_HIGHLIGHTED_CHARS or language not in _languages():
        return escape(code)
    html = []
    for name, tokens in groupby(_lexer(language).get_tokens(code + "\n"), lambda token: _class(token[0])):
        text = escape("".join(text for _, text in tokens))
        html.append(f'<span class="{name}">{text}</span>' if name else text)
    # Lexers need the final newline, and it would show as an empty line.
    return "".join("".join(html).rsplit("\n", 1))


@cache
def _languages() -> frozenset[str]:
    # Asking Pygments for an unknown name would scan every installed package for plugins.
    return frozenset(alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases)


@cache
def _lexer(language: str) -> Lexer:
    return get_lexer_by_name(language, stripnl=False)


@cache
def _class(kind: _TokenType) -> str:
    return next((CLASSES[parent] for parent in reversed(kind.split()) if parent in CLASSES), "")
