from base64 import b64encode

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from chat_stream import Attachments
from chat_stream.models import Attachment, Chat, Message
from tests.support.provider import HttpError, Say
from tests.support.visitor import Visitor

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(64))
PDF = b"%PDF-1.4\n1 0 obj\n<<>>\nendobj\n"
ZIP = b"PK\x03\x04" + bytes(range(64))


def attached(content, name="file", media_type="application/octet-stream"):
    url = f"data:{media_type};base64,{b64encode(content).decode()}"
    return {"type": "file", "url": url, "mediaType": media_type, "filename": name}


def upload(visitor, content, name):
    data = {"file": SimpleUploadedFile(name, content)}
    return visitor.http.post(f"{visitor.api}/-/files", data, headers={"X-CSRFToken": visitor.csrf_token})


def content_sent(provider, index=-1):
    return provider.requests[-1].body["messages"][index]["content"]


def stored_files(settings):
    return [path for path in settings.MEDIA_ROOT.rglob("*") if path.is_file()]


def test_files_reach_the_model_and_stay_out_of_message_rows(visitor, provider, settings):
    for _retry in range(2):
        visitor.send("Look", attached(PNG, "a.txt", "text/plain"), attached(PDF), id="q").read()

    image, pdf, _text = content_sent(provider)
    assert image["image_url"]["url"] == attached(PNG, media_type="image/png")["url"]
    assert pdf["file"]["file_data"] == attached(PDF, media_type="application/pdf")["url"]
    assert "base64" not in "".join(Message.objects.values_list("content", flat=True))
    assert len(stored_files(settings)) == Attachment.objects.count() == 2

    visitor.route("DELETE", "")
    assert stored_files(settings) == []


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *(("name;price\r\ncafé;3,50 €\r\n", each) for each in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        ("BMW,Größe\r\nMüller,2\r\n", "cp1252"),
        ("id\tname\r\n1\tZoë\r\n", "utf-16-le"),
        ("GIFT CARD,10\r\n", "utf-8"),
        ("订单,金额\r\n1,退款\r\n", "gbk"),
        ("Имя;Цена\r\nчай;5\r\n", "cp1251"),
        ("x,y\r\n" * 50_000 + "naïve 中", "utf-8"),
    ],
    ids=lambda value: value[:9],
)
def test_text_reaches_the_model_intact_however_it_was_saved(visitor, provider, text, encoding):
    visitor.send("Read", attached(text.encode(encoding), "a.csv", "application/vnd.ms-excel")).read()

    assert content_sent(provider)[0]["text"] == f"<file name='a.csv'>\n{text}\n</file>"


def test_an_upload_is_served_to_its_owner_alone_and_never_as_active_content(visitor):
    part = upload(visitor, b"<svg onload='alert(1)'/>", '../a"b.svg').json()
    visitor.send("Look", part).read()

    served = visitor.request("GET", visitor.history()[0]["parts"][0]["url"])

    assert served.content == b"<svg onload='alert(1)'/>"
    assert served.headers["Content-Type"].startswith("text/plain")
    assert served.headers["Content-Disposition"].startswith("attachment;")
    assert "sandbox" in served.headers["Content-Security-Policy"]
    other = Visitor()
    assert other.request("GET", part["url"]).status == 404
    assert other.send("Look", part).refusal == (400, "invalid_attachment")


def test_an_edit_keeps_its_file(visitor, provider):
    visitor.send("Look", attached(PNG), id="q").read()
    visitor.send("Look again", visitor.history()[0]["parts"][0], id="q", messageId="q").read()

    assert content_sent(provider)[0]["type"] == "image_url" and Attachment.objects.count() == 1


@pytest.mark.parametrize(
    ("changes", "parts", "refusal"),
    [
        ({}, [attached(PNG), attached(ZIP, "a.png", "image/png")], (415, "unsupported_file")),
        ({}, [attached(b"")], (400, "empty_file")),
        ({}, [{**attached(PNG), "url": "data:image/png;base64,***"}], (400, "invalid_attachment")),
        ({}, [attached(PNG)] * 6, (413, "too_many_files")),
        ({"attachments": None}, [attached(PNG)], (415, "attachments_off")),
        ({"attachments": Attachments(max_mb=0.00001)}, [attached(PNG)], (413, "file_too_large")),
        ({"attachments": Attachments(types=["text/*"])}, [attached(PNG)], (415, "unsupported_file")),
        ({"model": "openai/gpt-3.5-turbo"}, [attached(PNG)], (415, "unsupported_file")),
        ({"context_window": 1000}, [attached(b"word " * 2000)], (413, "file_too_long")),
    ],
)
def test_a_refused_file_leaves_nothing_behind(visitor, lab, settings, changes, parts, refusal):
    lab(**changes)

    assert visitor.send("Look", *parts).refusal == refusal
    assert not Chat.objects.exists() and stored_files(settings) == []


def test_a_url_from_a_client_is_never_fetched(visitor, provider):
    part = {**attached(PNG), "url": f"{provider.url}/image.png"}

    assert visitor.send("Look", part).refusal == (400, "invalid_attachment")


def test_a_file_that_the_provider_rejects_does_not_break_later_turns(visitor, provider):
    script = provider.script([HttpError(400, "Bad image")], [HttpError(400, "Bad image")], [Say("Fine")])
    assert visitor.send(script.marker, attached(PNG, "a.png")).read().types[-1] == "error"

    assert visitor.send("Never mind").read().text == "Fine"
    assert "'a.png' cannot be shown" in content_sent(provider, 1)[0]["text"]


def test_a_file_that_has_left_the_storage_does_not_break_later_turns(visitor, provider, settings):
    visitor.send("Look", attached(PNG)).read()
    stored_files(settings)[0].unlink()

    assert visitor.send("More").read().text
    assert "cannot be shown" in content_sent(provider, 1)[0]["text"]


def test_unsent_uploads_are_limited(visitor, settings):
    settings.CHAT_STREAM = {"MAX_UNSENT_UPLOADS": 1}

    assert [upload(visitor, PNG, "a.png").status_code for _ in range(2)] == [201, 429]


def test_old_media_makes_way_for_new(visitor, provider, monkeypatch):
    monkeypatch.setattr("chat_stream.engine.step.MEDIA_BYTES", len(PNG) * 2)
    for _turn in range(3):
        visitor.send("Look", attached(PNG)).read()

    assert [content_sent(provider, index)[0]["type"] for index in (1, 3, 5)] == [
        "text",
        "image_url",
        "image_url",
    ]


def test_a_request_that_is_too_large_loses_its_media_before_its_conversation(visitor, provider):
    visitor.send("Remember this").read()
    visitor.send("Look", attached(PNG)).read()

    assert visitor.send(provider.script([HttpError(413)], [Say("Fine")]).marker).read().text == "Fine"
    assert content_sent(provider, 1) == "Remember this"


def test_a_malformed_upload_gets_a_json_error(visitor):
    reply = visitor.request(
        "POST", f"{visitor.api}/-/files", b"x", headers={"Content-Type": "multipart/form-data"}
    )

    assert reply.refusal == (400, "invalid_request")
