import os
import subprocess
import sys
from pathlib import Path

from tests.llm.caller import ANTHROPIC, GEMINI, OPENAI

PROGRAM = """
import asyncio, os, sys
from concurrent.futures import ThreadPoolExecutor

from chat_stream import llm
from chat_stream.engine.model import ModelRequest

assert not {"litellm", "openai"} & sys.modules.keys()

def watch(event, arguments):
    if event not in ("socket.connect", "socket.getaddrinfo"):
        return
    host = arguments[1][0] if event == "socket.connect" else arguments[0]
    if host != "127.0.0.1":
        print("Reached for", host)
        raise OSError("No network here.")

sys.addaudithook(watch)
with ThreadPoolExecutor(3) as threads:
    (model,) = set(threads.map(lambda _: llm.load(), range(3)))
assert "FROM_DOTENV" not in os.environ

async def main():
    loaded = set(sys.modules)
    for name in sys.argv[1:]:
        model.info(name)
        request = ModelRequest(name, [{"role": "user", "content": "Hi"}])
        events = [event async for event in model.stream(request)]
        assert events[-1].usage.cost
    assert not [name for name in sys.modules.keys() - loaded if name.startswith(("litellm", "openai"))]
    assert not sys.modules["litellm"].callbacks
    await model.aclose()

asyncio.run(main())
"""


def test_a_fresh_process_loads_once_offline_and_in_silence(caller, tmp_path):
    (tmp_path / ".env").write_text("FROM_DOTENV=1")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM_")}
    environment |= caller.provider.env | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-c", PROGRAM, OPENAI, ANTHROPIC, GEMINI]
    process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert (process.stdout, process.stderr, process.returncode) == ("", "", 0)
