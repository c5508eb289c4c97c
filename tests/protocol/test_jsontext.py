import pytest

from chat_stream.protocol import MAX_DEPTH, clean, clean_text, dumps, loads


def test_json_is_compact_and_keeps_its_order():
    assert dumps({"b": "é\n", "a": [1, float("nan")]}) == '{"b":"é\\n","a":[1,null]}'.encode()
    assert list(loads('{"b":1,"a":2}')) == ["b", "a"]


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("plain", "plain"),
        ("\ufeffé🙂", "\ufeffé🙂"),
        ("a\0b", "a\ufffdb"),
        ("\ud83dx\ude42", "\ufffdx\ufffd"),
        ("\ud83d\ud83d\ude42", "\ufffd🙂"),
        ("end\ud83d", "end\ufffd"),
    ],
)
def test_clean_text(text, cleaned):
    assert clean_text(text) == cleaned


@pytest.mark.parametrize(
    ("value", "cleaned"),
    [
        ({"k\0": ("\0", float("inf"), 1.5)}, {"k\ufffd": ["\ufffd", None, 1.5]}),
        ([{"__proto__": 1}], [{"__proto___": 1}]),
        ({"__proto__": 1, "__proto___": 2}, {"__proto____": 1, "__proto___": 2}),
        ({"constructor": {"prototype": 1}}, {"constructor_": {"prototype": 1}}),
        ({"constructor": None}, {"constructor_": None}),
        ({"constructor": "Lotus", "prototype": 1}, {"constructor": "Lotus", "prototype": 1}),
    ],
)
def test_clean(value, cleaned):
    assert clean(value) == cleaned


def test_nesting_is_limited():
    deepest = loads("[" * MAX_DEPTH + "]" * MAX_DEPTH)
    assert clean(deepest) == deepest
    with pytest.raises(ValueError, match="more than 64 levels"):
        clean([deepest])
