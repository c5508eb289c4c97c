"""A stand-in for a model, so that the demo runs offline. It goes through LiteLLM and calls the real tools."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from importlib import import_module
from typing import Any
from uuid import uuid4

PROVIDER = "scripted"
MODEL = f"{PROVIDER}/shop"
NOTICE = "The model is scripted. For a real one, set CHAT_MODEL (say, openai/gpt-4o-mini) and its API key."
WORD_DELAY = 0.03

TOOLS_BY_WORD = {
    "refund|退款": "refund_order",
    "track|parcel|跟踪|物流": "track_parcel",
    "polic|return|退货": "returns_policy",
    r"\d": "lookup_order",
    "order|订单": "list_orders",
}
HELP = """I follow a **script**, so I know only a few things. Try one of these:

- *Show my orders*
- *Where is order 2?* or *Track order 2*
- *Refund order 1*, which asks for your approval
- *What is your returns policy?*
- Attach a text file, and I will quote it

To talk to a real model, start the demo like this:

```sh
CHAT_MODEL=openai/gpt-4o-mini OPENAI_API_KEY=... make demo
```"""


def register() -> None:
    # Imported here, as management commands should not wait for LiteLLM.
    litellm = import_module("litellm")
    handler = type("Scripted", (litellm.CustomLLM,), {"astreaming": staticmethod(stream)})()
    litellm.custom_provider_map.append({"provider": PROVIDER, "custom_handler": handler})
    litellm.utils.custom_llm_setup()


async def stream(messages: list[dict[str, Any]], **kwargs: Any) -> AsyncIterator[dict[str, Any]]:
    reply = reply_to(messages)
    blank = {
        "text": "",
        "tool_use": None,
        "is_finished": False,
        "finish_reason": "",
        "usage": None,
        "index": 0,
    }
    if isinstance(reply, str):
        for word in re.findall(r"\s*\S+", reply):
            await asyncio.sleep(WORD_DELAY)
            yield {**blank, "text": word}
    else:
        yield {**blank, "tool_use": {"id": uuid4().hex, "type": "function", "index": 0, "function": reply}}
    yield {**blank, "is_finished": True, "finish_reason": "stop"}


def reply_to(messages: list[dict[str, Any]]) -> str | dict[str, str]:
    """Text to say, or a function to call."""
    content = messages[-1]["content"]
    if messages[-1]["role"] == "tool":
        return report(messages[-2]["tool_calls"][-1]["function"]["name"], content)
    if isinstance(content, list):
        lines = content[0].get("text", "").splitlines()[1:-1][:5]
        quoted = "".join(f"\n    {line[:200]}" for line in lines)
        return (
            f"I have your file. It begins:\n{quoted}"
            if lines
            else "I have your file, but a script cannot see."
        )
    for pattern, name in TOOLS_BY_WORD.items():
        if re.search(pattern, content, re.IGNORECASE):
            number = int([*re.findall(r"\d{1,6}", content), 1][0])
            arguments = {} if name in ("list_orders", "returns_policy") else {"order_id": number}
            return {"name": name, "arguments": json.dumps(arguments)}
    return HELP


def report(tool: str, result: str) -> str:
    if "was denied" in result:
        return "All right, I have not refunded anything."
    if not result.startswith(("{", "[")):
        return result.removeprefix("Error: ")
    data = json.loads(result)
    if tool == "list_orders":
        rows = "".join("\n| {number} | {item} | ${total} | {status} |".format(**order) for order in data)
        return f"Here are your orders:\n\n| Order | Item | Total | Status |\n|---|---|--:|---|{rows}"
    wording = {
        "lookup_order": "Order {order_id}, **{item}** for ${total}, is {status}. Refunds so far: {refunds}.",
        "track_parcel": "The latest on order {order_id}: **{location}**.",
        "refund_order": "Done. **${refunded}** for order {order_id} is on its way back to you.",
    }
    return wording[tool].format(**data)
