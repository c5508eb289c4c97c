import pytest

from chat_stream.testing import ChatClient
from tests.testing.assistants import Clerk


@pytest.fixture
def ann(db, django_user_model, settings):
    settings.ROOT_URLCONF = "tests.testing.assistants"
    return django_user_model.objects.create_user("ann")


@pytest.fixture
def chat(ann):
    return ChatClient(Clerk, ann)
