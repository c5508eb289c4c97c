"""Finding text in any script, whatever its case."""

from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import F, Lookup, Q
from django.db.models.lookups import Contains, IContains, Regex
from django.db.models.sql.compiler import SQLCompiler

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


def mentions(field: str, term: str) -> Q:
    return Q(Mentions(F(field), term))
