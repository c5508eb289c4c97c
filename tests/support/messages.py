"""Comparing our messages with a client's."""

import json

from chat_stream.protocol import Fold


def fold(chunks, message=None):
    folded = Fold(message)
    for chunk in chunks:
        folded.apply(chunk)
    return folded.message


def without_echo(message):
    """Drop a `rawInput` that only repeats `input`, which a replay leaves on a call that has no output."""

    def trimmed(part):
        try:
            echoes = json.loads(part["rawInput"]) == part["input"]
        except (KeyError, TypeError, ValueError):
            return part
        return {key: value for key, value in part.items() if key != "rawInput" or not echoes}

    return {**message, "parts": [trimmed(part) for part in message["parts"]]}
