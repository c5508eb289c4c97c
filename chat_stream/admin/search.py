"""The terms of a search, and the users of any model that they name."""

from django.contrib.auth import get_user_model
from django.db.models import Exists, OuterRef, Q
from django.utils.text import smart_split, unescape_string_literal

from chat_stream.protocol import clean_text
from chat_stream.store.search import mentions

MAX_CHARS = 200
MAX_TERMS = 8


def terms_of(query: str) -> list[str]:
    """Words, and phrases in quotes, as the admin's own search takes them."""
    pieces = smart_split(clean_text(query[:MAX_CHARS]))
    terms = (unescape_string_literal(each) if _is_quoted(each) else each for each in pieces)
    return list(filter(None, terms))[:MAX_TERMS]


def _is_quoted(piece: str) -> bool:
    return len(piece) > 1 and piece[0] == piece[-1] and piece[0] in "\"'"


def names_user(field: str, term: str) -> Q:
    """The user that `field` points to has the term in their username or email address."""
    model = get_user_model()
    names = {model.USERNAME_FIELD, model.get_email_field_name()}
    columns = [each for each in model._meta.concrete_fields if each.name in names]
    matches = Q(*(mentions(each.attname, term) for each in columns), _connector=Q.OR)
    # Under an OR, PostgreSQL reads a large `IN` subquery again for every row.
    return Q(Exists(model._base_manager.filter(matches, pk=OuterRef(field))))
