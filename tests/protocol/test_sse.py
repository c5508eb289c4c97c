from chat_stream.protocol import dumps, frame


def test_a_frame_has_an_id_only_when_given_one():
    assert frame(b"{}") == b"data: {}\n\n"
    assert frame(b"{}", 0) == b"id: 0\ndata: {}\n\n"


def test_text_cannot_end_its_frame():
    assert frame(dumps("\r\n\ndata: x")).splitlines() == [b'data: "\\r\\n\\ndata: x"', b""]
