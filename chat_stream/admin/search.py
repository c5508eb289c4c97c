"""Finding text in any script, and users of any model."""

from typing import Any

from django.contrib.auth import get_user_model
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Exists, F, Lookup, OuterRef, Q
from django.db.models.lookups import Contains, IContains, Regex
from django.db.models.sql.compiler import SQLCompiler
from django.utils.text import smart_split, unescape_string_literal

from chat_stream.protocol import clean_text

MAX_CHARS = 200
MAX_TERMS = 8

_IRREGULAR = {letter: group for group in ("σςΣ", "iıIİ", "ßẞ") for letter in group}
"""Letters that `lower` and `upper` do not lead back to."""


class Mentions(Lookup):
    """`icontains` for every script. SQLite's own folds ASCII alone, as does PostgreSQL's in the C locale."""

    prepare_rhs = False

    def as_sql(self, compiler: SQLCompiler, connection: BaseDatabaseWrapper) -> Any:
        # MySQL's usual collations take any emoji for any other, so text without case is compared exactly.
        has_case = self.rhs.lower() != self.rhs.upper()
        return compiler.compile((IContains if has_case else Contains)(self.lhs, self.rhs))

    def as_sqlite(self, compiler: SQLCompiler, connection: BaseDatabaseWrapper) -> Any:
        if all(char.isascii() or len(_cases(char)) == 1 for char in self.rhs):
            return self.as_sql(compiler, connection)
        column, params = compiler.compile(self.lhs)
        first, *rest = (f"[{_cases(char)}]" if char.isalpha() or char in "*?[" else char for char in self.rhs)
        # SQLite skips ahead to a plain letter, but tries a set at every place.
        starts = _cases(self.rhs[0]) if self.rhs[0].isalpha() else [first]
        values = [value for start in starts for value in (*params, f"*{start}{''.join(rest)}*")]
        return f"({' OR '.join([f'{column} GLOB %s'] * len(starts))})", values

    def as_postgresql(self, compiler: SQLCompiler, connection: BaseDatabaseWrapper) -> Any:
        if self.rhs.lower() == self.rhs.upper():
            return self.as_sql(compiler, connection)
        pattern = "".join(
            f"[{_cases(char)}]" if char.isalpha() else f"\\U{ord(char):08x}" for char in self.rhs
        )
        return compiler.compile(Regex(self.lhs, pattern))


def _cases(char: str) -> str:
    forms = {char, char.lower(), char.upper(), char.title(), *_IRREGULAR.get(char, "")}
    return "".join(sorted(form for form in forms if len(form) == 1))


def terms_of(query: str) -> list[str]:
    """Words, and phrases in quotes, as the admin's own search takes them."""
    pieces = smart_split(clean_text(query[:MAX_CHARS]))
    terms = (unescape_string_literal(each) if _is_quoted(each) else each for each in pieces)
    return list(filter(None, terms))[:MAX_TERMS]


def _is_quoted(piece: str) -> bool:
    return len(piece) > 1 and piece[0] == piece[-1] and piece[0] in "\"'"


def mentions(field: str, term: str) -> Q:
    return Q(Mentions(F(field), term))


def names_user(field: str, term: str) -> Q:
    """The user that `field` points to has the term in their username or email address."""
    model = get_user_model()
    names = {model.USERNAME_FIELD, model.get_email_field_name()}
    columns = [each for each in model._meta.concrete_fields if each.name in names]
    matches = Q(*(mentions(each.attname, term) for each in columns), _connector=Q.OR)
    # Under an OR, PostgreSQL reads a large `IN` subquery again for every row.
    return Q(Exists(model._base_manager.filter(matches, pk=OuterRef(field))))
