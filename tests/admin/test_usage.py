import csv
import io
import random
import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from chat_stream.admin import formats
from tests.admin.rows import ROOT, add_call, notices, staff_client, user_named

USAGE = f"{ROOT}/modelcall/"


def export(client, query=""):
    return list(csv.DictReader(io.StringIO(client.get(f"{USAGE}export/{query}").content.decode("utf-8-sig"))))


def table(ranking):
    return [(re.sub("<.*?>", "", row["name"]), *(text for text, _ in row["cells"])) for row in ranking[2]]


def test_totals_by_model_and_user(boss):
    first, second = user_named("first"), user_named("second")
    add_call(first, model="large", cost=Decimal("1.5"), first_token_ms=100)
    add_call(second, model="large", cost=Decimal("0.5"), first_token_ms=500)
    add_call(second, cost=Decimal("0.25"), failed=True, estimated=True, first_token_ms=None)
    add_call(None, model="local", cost=None, input_tokens=5000)
    add_call(first, cost=99, created_at=datetime.now(UTC) - timedelta(days=31))

    response = boss.get(USAGE)

    assert [chart["total"] for chart in response.context["charts"]] == ["$2.25", "5,340", "1", "267 ms"]
    by_model, by_user = map(table, response.context["rankings"])
    assert by_model == [
        ("large", "$2.00", "220", "0", "300 ms"),
        ("small", "$0.25", "110", "1", "–"),
        ("local", "–", "5,010", "0", "200 ms"),
    ]
    assert [row[:2] for row in by_user] == [
        ("first", "$1.50"),
        ("second", "$0.75"),
        ("Guests and others", "–"),
    ]
    assert "leaves out 1 call whose" in response.text and "1 call is an estimate" in response.text
    bars = [(bar["y"], bar["height"]) for bar in response.context["charts"][0]["bars"]]
    assert bars == [("50.00%", "50.00%"), ("43.75%", "6.25%")]
    assert [(row["model"], row["cost_usd"]) for row in export(boss, f"?user={second.pk}")] == [
        ("large", "0.5000000000"),
        ("small", "0.2500000000"),
    ]
    assert [(row["cost_usd"], row["unpriced_calls"]) for row in export(boss, "?model=local")] == [("", "1")]


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Asia/Kathmandu"])
def test_days_are_those_of_the_sites_time_zone(boss, settings, zone):
    settings.TIME_ZONE = zone
    chance, began = random.Random(1), datetime(2026, 3, 5, tzinfo=UTC)
    moments = [began + timedelta(minutes=15 * chance.randrange(700)) for _ in range(150)]
    moments.append(datetime(2026, 3, 9, tzinfo=ZoneInfo(zone)))
    for moment in moments:
        add_call(created_at=moment)

    rows = export(boss, "?since=2025-06-01&until=2026-05-31")

    expected = Counter(str(moment.astimezone(ZoneInfo(zone)).date()) for moment in moments)
    assert {row["day"]: int(row["calls"]) for row in rows} == expected


@pytest.mark.parametrize("query", ["", "?since={0:%Y-%m-%d}&until={0:%Y-%m-%d}"])
@pytest.mark.parametrize("use_tz", [True, False])
def test_one_day_or_many_with_or_without_time_zones(boss, settings, use_tz, query):
    settings.USE_TZ = use_tz
    call = add_call()

    assert boss.get(USAGE + query.format(call.created_at)).context["totals"].calls == 1


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "＝1", "007", "1e5"])
def test_a_spreadsheet_takes_every_name_as_text(boss, name):
    add_call(user_named(name), model=name, assistant='Жук, "quoted"\nline')

    [row] = export(boss)

    assert (row["user"], row["model"], row["assistant"]) == (f"'{name}", f"'{name}", 'Жук, "quoted"\nline')


def test_many_models_share_the_last_colour_and_no_coordinate_is_localised(boss, settings):
    settings.LANGUAGES, settings.USE_THOUSAND_SEPARATOR = [("de", "Deutsch")], True
    for number in range(8):
        add_call(model=f"model{number}", cost=8 - number)

    response = boss.get(USAGE, headers={"Accept-Language": "de"})

    assert response.context["legend"] == [*(f"model{number}" for number in range(5)), "Other models"]
    assert "$36,00" in response.text
    assert not re.search(r' (c?[xy][12]?|width|height)="[^"]*,', response.text)


def test_the_export_needs_the_permission_and_a_sound_period(boss):
    assert staff_client("view_chat").get(f"{USAGE}export/").status_code == 403
    for page in (USAGE, f"{USAGE}export/"):
        assert notices(boss.get(f"{page}?since=2001-01-01", follow=True)) == [
            "Choose a period of at most 366 days."
        ]
    assert "No model was called" in boss.get(USAGE).text


@pytest.mark.parametrize(
    ("usd", "shown"),
    [("0", "$0.00"), ("1234.567", "$1,234.57"), ("0.5", "$0.50"), ("0.00001260", "$0.000013")],
)
def test_small_sums_keep_two_digits(usd, shown):
    assert formats.money(Decimal(usd)) == shown
