import pytest

from chat_stream.protocol import Profile, dumps, unfold
from tests.support.messages import fold

from .generate import ATTACHMENT, Writer


def profile(version):
    return Profile(version, lambda uuid: f"/files/{uuid}")


@pytest.mark.parametrize("version", [5, 6, 7])
def test_nothing_private_is_sent(version):
    answers = [Writer(seed).answer() for seed in range(50)]
    messages = [fold(chunks) for chunks in answers]
    chunks = [chunk for chunks in answers + list(map(unfold, messages)) for chunk in chunks]
    sent = dumps([*map(profile(version).chunk, chunks), *map(profile(version).message, messages)])
    for word in (b"private", b"secret", b"attachment:", b"model-call"):
        assert word in dumps(chunks)
        assert word not in sent


@pytest.mark.parametrize(
    "chunk",
    [
        {"type": "text-delta", "id": "1", "delta": "x"},
        {"type": "data-progress", "data": None},
        {"type": "file", "url": "attachment:../other", "mediaType": "image/png"},
    ],
)
def test_a_chunk_that_needs_no_change_is_the_same_object(chunk):
    assert profile(6).chunk(chunk) is chunk


def test_a_users_file_keeps_its_name_and_gets_a_url():
    file = {"type": "file", "mediaType": "text/csv", "filename": "orders.csv"}
    message = {"id": "u", "role": "user", "parts": [{**file, "url": ATTACHMENT, "private": {"size": 1}}]}
    assert profile(5).message(message)["parts"] == [
        {**file, "url": ATTACHMENT.replace("attachment:", "/files/")}
    ]


def test_an_unknown_version_is_refused():
    with pytest.raises(ValueError, match="5, 6 or 7, not 4"):
        profile(4)
