"""Titles written by a model."""

from contextlib import suppress
from dataclasses import replace

from chat_stream.assistants import Assistant
from chat_stream.engine.context import Context
from chat_stream.engine.step import CONNECTION_OPTION
from chat_stream.engine.transcript import Result
from chat_stream.errors import ChatError
from chat_stream.models import Chat
from chat_stream.protocol import Json, text_of
from chat_stream.runtime.process import Runtime
from chat_stream.runtime.run import LiveRun
from chat_stream.store import admission, chats
from chat_stream.store.turns import Turn

INSTRUCTIONS = (
    "Write a title of at most six words for a chat that begins with the user's message. "
    "Use the message's language. Reply with the title alone."
)
EXCERPT = 2_000


def name_chat(runtime: Runtime, turn: Turn, chat: Chat, question: Json) -> None:
    """Start a run beside the first answer. It is billed like any other, and never undoes a rename."""
    first_title = chat.title

    def keep(ctx: Context, result: Result) -> None:
        if result.status == "completed" and (title := result.text.strip().strip('"“”')):
            chats.rename(chat, title, only_from=first_title)

    titler, options = Assistant(), turn.assistant.options
    vars(titler).update(
        name=turn.assistant.name,
        # Naming the model for the step lets the loop keep the assistant's keys from another provider.
        model=turn.assistant.model,
        prepare_step=lambda ctx, step: setattr(step, "model", turn.assistant.title_model),
        options={name: value for name, value in options.items() if CONNECTION_OPTION.fullmatch(name)},
        quotas=turn.assistant.get_quotas(turn.owner.user),
        instructions=INSTRUCTIONS,
        on_end=keep,
    )
    text = text_of(question["parts"])[:EXCERPT] or first_title
    history = [{**question, "parts": [{"type": "text", "text": text}]}]
    side = replace(turn, assistant=titler, from_browser=False, context={**turn.context, "about": None})
    with suppress(ChatError):
        runtime.launch(LiveRun(side, admission.admit_unstored(side, history, messages=0), runtime))
