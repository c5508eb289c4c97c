"""Rows for a server's database, made through `manage.py shell`."""

from django.contrib.auth import get_user_model

from chat_stream.generation import decide
from chat_stream.models import ApprovalRequest, Chat
from chat_stream.store import tree
from chat_stream.store.owners import Owner


def chat_of(username, key, texts, assistant="lab"):
    """A chat in which the user and the assistant take turns at `texts`."""
    user, _ = get_user_model().objects.get_or_create(username=username)
    chat = Chat.objects.create(
        assistant=assistant, owner=Owner.for_user(user).key, user=user, key=key, title=key
    )
    row = None
    for number, text in enumerate(texts):
        message = {"id": f"m{number}", "role": "user", "parts": [{"type": "text", "text": text}]}
        if number % 2:
            message |= {"role": "assistant", "metadata": {"status": "completed"}}
        row = tree.add(chat, row, message)
    return chat


def regular(username):
    for number in range(40):
        chat_of(username, f"chat-{number}", ["Hello", f"Topic {number}."])
    chat_of(username, "long", [f"Message {number}" for number in range(50)])


def approve(arguments):
    staff, _ = get_user_model().objects.get_or_create(username="approver", is_superuser=True)
    decide(ApprovalRequest.objects.get(arguments__contains=arguments), approved=True, by=staff).result()
