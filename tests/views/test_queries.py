"""How many queries a request makes, which must not grow with the chat."""

import pytest
from django.db import connection

from tests.support.visitor import Visitor, user_message

CONTROL = ("BEGIN", "COMMIT", "SET ", "SELECT VERSION")


def queries(request):
    made = []

    def note(execute, sql, *rest):
        if not " ".join(sql.split()).startswith(CONTROL):
            made.append(sql)
        return execute(sql, *rest)

    with connection.execute_wrapper(note):
        reply = request()
    assert reply.status < 300 and reply.content is not None
    return len(made)


def test_a_first_message(visitor):
    assert queries(lambda: visitor.send("Hi")) == 10


@pytest.mark.parametrize("turns", [1, 35])
def test_counts_do_not_grow(runtime, turns):
    visitor = Visitor()
    for number in range(turns):
        visitor.request("POST", visitor.api, {"id": str(number), "message": user_message("Hi")}).read()
        visitor.send("Hi").read()

    assert queries(lambda: visitor.send("Hi")) == 14
    assert queries(lambda: visitor.route("GET", "messages")) == 4
    assert queries(lambda: visitor.route("GET", "versions")) == 4
    assert queries(lambda: visitor.resume()) == 3
    assert queries(lambda: visitor.request("GET", visitor.api)) == 2
