from datetime import date, timedelta

import pytest
from django.contrib.admin import site
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from chat_stream.admin import ChatAdmin
from chat_stream.models import ApprovalRequest, Chat, Message, ModelCall, Run
from tests.admin.rows import ROOT, add_chat, listed, notices, staff_client

LISTS = ["chat", "run", "approvalrequest", "modelcall"]


@pytest.mark.parametrize("query", ["", "?q=user"])
@pytest.mark.parametrize("name", LISTS)
def test_a_list_makes_as_many_queries_for_many_rows_as_for_one(boss, name, query):
    def visit():
        with CaptureQueriesContext(connection) as queries:
            rows = listed(boss.get(f"{ROOT}/{name}/{query}"))
        return len(rows), len(queries)

    add_chat(user="user")
    _, for_one = visit()
    for number in range(14):
        add_chat(user=f"user{number}", model=f"model{number}", assistant=f"helper{number}", feedback=1)
    ApprovalRequest.objects.update(decided_by=boss.user)

    assert visit() == (15, for_one)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Where is my Teapot?", "tEAPOT"),
        ("Где мой Заказ?", "зАКАЗ"),
        ("Η ΟΔΟΣ μου", "οδος"),
        ("η οδος μου", "ΟΔΟΣ"),
        ("Un Éclair", "éCLAIR"),
        ("ışık", "IŞIK"),
        ("我的订单在哪里", "订单"),
        ("أين طلبي", "طلبي"),
        ("मेरा ऑर्डर", "ऑर्डर"),
        ("So glad 🎉", "🎉"),
        ("first and last", "last first"),
        ("first and last", '"and last"'),
        *[(f"Ж{sign}Ж", f"ж{sign}ж") for sign in "%_*?[].^\\'("],
        *[(f"A{sign}A", f"a{sign}a") for sign in "%_*.\\"],
    ],
)
def test_search_finds_text_in_any_script_and_takes_signs_literally(boss, text, query):
    add_chat("жжж aaa 😀 last and", user=None)
    wanted = add_chat(text)

    found = listed(boss.get(f"{ROOT}/chat/", {"q": query}))

    assert found == [wanted]


def test_search_finds_users_and_ids(boss):
    add_chat(user=None)
    chat = add_chat(user="Ольга")

    for query in ("ольга", "@EXAMPLE.org", "ольга hello", chat.key):
        assert listed(boss.get(f"{ROOT}/chat/", {"q": query})) == [chat]
    for name in LISTS:
        assert len(listed(boss.get(f"{ROOT}/{name}/", {"q": "ОЛЬГА"}))) == 1
    assert listed(boss.get(f"{ROOT}/run/", {"q": chat.runs.get().pk})) == [chat.runs.get()]


def test_a_search_with_too_many_matches_keeps_the_newest_and_says_so(boss, monkeypatch):
    monkeypatch.setattr(ChatAdmin, "max_matches", 2)
    chats = [add_chat(days_ago=days) for days in range(3)]

    response = boss.get(f"{ROOT}/chat/?q=hello")

    assert listed(response) == chats[:2]
    assert "Only the first 2 matches" in notices(response)[0]


@pytest.mark.parametrize(
    ("facts", "query"),
    [
        ({"assistant": "sales"}, "assistant=sales"),
        ({"status": "failed"}, "status=failed"),
        ({"status": "paused"}, "status=paused"),
        ({"model": "large"}, "model=large"),
        ({"feedback": -1}, "feedback=-1"),
        ({"days_ago": 10}, f"since={date.today() - timedelta(12)}&until={date.today() - timedelta(8)}"),
    ],
)
def test_filters(boss, facts, query):
    add_chat(feedback=1)
    add_chat(days_ago=20)
    wanted = add_chat(**facts)

    assert listed(boss.get(f"{ROOT}/chat/?{query}")) == [wanted]
    assert listed(boss.get(f"{ROOT}/run/?{query.replace('status', 'status__exact')}")) == [wanted.runs.get()]


def test_a_chat_that_went_on_is_no_longer_paused(boss):
    add_chat(status="paused")
    Message.objects.update(status="completed")

    assert listed(boss.get(f"{ROOT}/chat/?status=paused")) == []


@pytest.mark.parametrize("name", LISTS)
def test_a_name_leads_to_that_users_rows(boss, name):
    add_chat(user=None)
    user = add_chat().user
    link = f"{ROOT}/{name}/?user={user.pk}"

    assert f'href="{link}"' in boss.get(f"{ROOT}/{name}/").text
    assert len(listed(boss.get(link))) == 1


def test_a_period_includes_its_last_day(boss):
    chat = add_chat()
    day = timezone.localdate(chat.updated_at)

    assert listed(boss.get(f"{ROOT}/chat/?since={day}&until={day}")) == [chat]


@pytest.mark.parametrize("name", LISTS)
@pytest.mark.parametrize(
    "query", ["user=x", "user=%00", "user=" + "9" * 30, "assistant=%00", "q=" + "9" * 300]
)
def test_a_value_that_names_nothing_lists_nothing(boss, name, query):
    add_chat()

    assert listed(boss.get(f"{ROOT}/{name}/?{query}")) == []


@pytest.mark.parametrize(
    ("query", "notice"),
    [
        ("since=soon", "YYYY-MM-DD"),
        ("until=9999-12-31", "YYYY-MM-DD"),
        ("since=2026-02-02&until=2026-02-01", "ends"),
    ],
)
def test_a_bad_period_is_explained(boss, query, notice):
    assert notice in notices(boss.get(f"{ROOT}/chat/?{query}", follow=True))[0]


@pytest.mark.parametrize("model", [Chat, Run, ApprovalRequest, ModelCall])
def test_each_page_needs_its_own_permission_and_none_allows_changes(boss, client, model):
    add_chat()
    name, row = model._meta.model_name, model.objects.values().get()
    pages = [f"{ROOT}/{name}/", f"{ROOT}/{name}/{row['id']}/change/"]
    reader, outsider = staff_client(f"view_{name}"), staff_client(*(f"view_{x}" for x in LISTS if x != name))

    assert [[each.get(page).status_code for page in pages] for each in (reader, outsider, client)] == [
        [200, 200],
        [403, 403],
        [302, 302],
    ]
    assert not any(f"{ROOT}/{other}/" in reader.get(pages[1]).text for other in LISTS if other != name)
    assert reader.post(f"{ROOT}/{name}/{row['id']}/delete/", {"post": "yes"}).status_code == 403
    assert boss.get(f"{ROOT}/{name}/add/").status_code == 403
    assert boss.get(f"{ROOT}/{name}/nothing/change/").status_code == 404
    boss.post(pages[1], {"title": "Changed", "status": "failed", "state": "approved", "model": "other"})
    assert model.objects.values().get() == row


def test_a_narrowed_queryset_guards_every_route(boss, monkeypatch):
    chat = add_chat()
    run, approval = chat.runs.get(), ApprovalRequest.objects.get()
    for model in (Chat, Run, ApprovalRequest, ModelCall):
        monkeypatch.setattr(
            site.get_model_admin(model), "get_queryset", lambda request, m=model: m.objects.none()
        )

    responses = [
        boss.get(f"{ROOT}/chat/{chat.pk}/change/"),
        boss.get(f"{ROOT}/chat/{chat.pk}/watch/{run.message_id}/"),
        boss.post(f"{ROOT}/run/{run.pk}/stop/"),
        boss.post(f"{ROOT}/approvalrequest/{approval.pk}/decide/"),
    ]

    assert [response.status_code for response in responses] == [404] * 4
    assert len(boss.get(f"{ROOT}/modelcall/export/").text.splitlines()) == 1
