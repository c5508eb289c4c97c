import pytest
from django.db import connection

from tests.admin.rows import staff_client, user_named


@pytest.fixture
def boss(db):
    return staff_client(superuser=True)


@pytest.fixture
def owner(runtime):
    return user_named("owner")


@pytest.fixture(params=[False, True], ids=["autocommit", "atomic-requests"])
def either_transaction_mode(request, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", request.param)
