"""Reading what the provider was sent, in the OpenAI format."""


def prompt_of(request):
    return [(message["role"], message.get("content")) for message in request.body["messages"]]


def results_in(request):
    return [content for role, content in prompt_of(request) if role == "tool"]


def assert_well_formed(messages):
    """Each call has exactly one result, straight after it, and arguments that are an object."""
    owed = []
    for message in messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] == owed.pop(0)
            continue
        assert not owed
        assert message.get("tool_calls") or message["content"]
        for call in message.get("tool_calls") or ():
            assert call["function"]["arguments"].startswith("{")
            owed.append(call["id"])
    assert not owed
