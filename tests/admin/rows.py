"""Rows for the pages that need many of them, or ones from another day."""

import uuid
from datetime import timedelta
from decimal import Decimal

from django.contrib.auth.models import Permission, User
from django.test import Client
from django.utils import timezone

from chat_stream.models import ApprovalRequest, Chat, ModelCall, Run
from chat_stream.store import tree

ROOT = "/admin/chat_stream"


def staff_client(*permissions, superuser=False):
    user = User.objects.create(
        username=f"staff-{uuid.uuid4().hex[:6]}", is_staff=True, is_superuser=superuser
    )
    user.user_permissions.set(Permission.objects.filter(codename__in=permissions))
    client = Client()
    client.force_login(user)
    client.user = user
    return client


def listed(response):
    return list(response.context["cl"].result_list)


def notices(response):
    return [str(message) for message in response.context["messages"]]


def user_named(name):
    return name and User.objects.get_or_create(username=name, defaults={"email": f"{name}@example.org"})[0]


def add_call(user=None, **fields):
    defaults = {
        "assistant": "lab",
        "model": "small",
        "cost": Decimal("0.01"),
        "estimated": False,
        "failed": False,
        "input_tokens": 100,
        "output_tokens": 10,
        "cached_tokens": 0,
        "reasoning_tokens": 0,
        "first_token_ms": 200,
        "duration_ms": 1000,
    }
    return ModelCall.objects.create(user=user, **defaults | fields)


def add_message(chat, parent, role, text, status="completed"):
    parts = [{"type": "text", "text": text, "state": "done"}]
    message = {"id": uuid.uuid4().hex, "role": role, "metadata": {"status": status}, "parts": parts}
    return tree.add(chat, parent, message)


def add_chat(text="Hello", *, user="owner", assistant="lab", status="completed", model="small", **more):
    """A question and its answer, with a run, a model call and an approval."""
    user, when = user_named(user), timezone.now() - timedelta(days=more.get("days_ago", 0))
    owner = f"user:{user.pk}" if user else "guest:abcdef0123456789"
    chat = Chat.objects.create(
        assistant=assistant, owner=owner, user=user, key=uuid.uuid4().hex, title="A chat", updated_at=when
    )
    answer = add_message(chat, add_message(chat, None, "user", text), "assistant", "Yes.", status)
    answer.feedback = more.get("feedback")
    answer.save()
    times = {"renewed_at": when, "started_at": when, "ended_at": when}
    run = Run.objects.create(
        chat=chat, message=answer, status=status, trigger="message", first_seq=1, fresh_seq=1, **times
    )
    add_call(user, run=run, assistant=assistant, model=model, created_at=when)
    ApprovalRequest.objects.create(
        key=chat.key,
        message=answer,
        tool_name="refund",
        arguments="{}",
        created_at=when,
        expires_at=when + timedelta(days=1),
    )
    return chat
