"""The demo beside its peers: `python -m benchmarks.compare`. Linux, with two cores and nothing else running.

Each server has core 0 to itself. The provider, the load and any database share the other cores.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import django
from django.conf import settings

from tests.support.provider import MODELS
from tests.support.servers import Process, free_port, new_database

HERE = Path(__file__).parent
SERVER_CORE = ["taskset", "-c", "0"]
OTHER_CORES = ["taskset", "-c", f"1-{(os.cpu_count() or 2) - 1}"]
LEVELS = [20, 40, 60, 80, 100, 125, 150, 175, 200, 225, 250, 275, 300, 350, 400, 450, 500, 600, 700, 800]
BURST_ROUNDS = 7
POSTGRES = os.environ.get("TEST_POSTGRES_URL", "postgres://postgres@127.0.0.1/postgres")

UVICORN = f"{sys.executable} -m uvicorn --log-level warning --port {{port}}"
DAPHNE = f"{sys.executable} -m daphne -v0 -p {{port}}"
DEMO = "project.asgi:application"


@dataclass
class Contender:
    command: str
    first_level: int
    model: str = MODELS["openai"]
    postgres: bool = False

    @property
    def is_ours(self) -> bool:
        return DEMO in self.command


CONTENDERS = {
    "ai-sdk": Contender("node benchmarks/peers/ai-sdk.mjs {port}", 200),
    "pydantic-ai": Contender(f"{UVICORN} benchmarks.peers.pydantic_ai_app:app", 60),
    "plain-django": Contender(f"{DAPHNE} benchmarks.peers.plain_django:app", 20),
    "uvicorn": Contender(f"{UVICORN} {DEMO}", 225),
    "daphne": Contender(f"{DAPHNE} {DEMO}", 200),
    "uvicorn-postgresql": Contender(f"{UVICORN} {DEMO}", 225, postgres=True),
    "uvicorn-anthropic": Contender(f"{UVICORN} {DEMO}", 175, MODELS["anthropic"]),
    "uvicorn-gemini": Contender(f"{UVICORN} {DEMO}", 225, MODELS["gemini"]),
    "uvicorn-responses": Contender(f"{UVICORN} {DEMO}", 175, MODELS["responses"]),
    "uvicorn-azure": Contender(f"{UVICORN} {DEMO}", 200, MODELS["azure"]),
    "uvicorn-bedrock": Contender(f"{UVICORN} {DEMO}", 175, MODELS["bedrock"]),
}


@contextmanager
def serving(contender: Contender, **extra_env: str) -> Iterator[Process]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        port = free_port()
        provider = Process(
            [*OTHER_CORES, "node", str(HERE / "provider.mjs"), str(port)], port, folder / "p.log"
        )
        stack.callback(provider.stop)
        database = (
            stack.enter_context(new_database(POSTGRES)) if contender.postgres else f"sqlite:///{folder}/db"
        )
        env = {
            **os.environ,
            "CHAT_MODEL": contender.model,
            "DATABASE_URL": database,
            "MEDIA_ROOT": str(folder),
        }
        env |= {"LITELLM_OFFLINE_MODE": "true", **extra_env}
        for name, path in (("OPENAI", "/v1"), ("ANTHROPIC", ""), ("GEMINI", "/v1"), ("AZURE", "")):
            env |= {f"{name}_API_BASE": provider.url + path, f"{name}_API_KEY": "none"}
        env |= {"AWS_BEDROCK_RUNTIME_ENDPOINT": provider.url, "AWS_BEARER_TOKEN_BEDROCK": "none"}
        env |= {"AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
        if contender.is_ours:
            subprocess.run([sys.executable, "manage.py", "migrate", "-v0"], env=env, check=True)
        port = free_port()
        server = Process(
            [*SERVER_CORE, *contender.command.format(port=port).split()], port, folder / "s.log", env
        )
        stack.callback(server.stop)
        yield server


def load(
    server: Process, contender: Contender, streams: int, tokens: int = 300, gap: int = 20, kind: str = "text"
) -> Any:
    options = (
        f"--port {server.port} --pid {server.process.pid} --streams {streams} --tokens {tokens} --gap {gap}"
    )
    command = [
        *OTHER_CORES,
        "node",
        str(HERE / "load.mjs"),
        *options.split(),
        f"--kind={kind}",
        *["--guests"] * contender.is_ours,
    ]
    line = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    print(line, end="", file=sys.stderr)
    return json.loads(line)


def holds(result: Any) -> bool:
    failed = result["broken"] + result["refused"]
    return not failed and result["delay_ms_p99"] <= 250 and result["first_token_ms_p99"] <= 500


def capacity(server: Process, contender: Contender, *, rising: bool) -> int:
    """The highest level that holds, found by walking up or down from a first guess."""
    index = LEVELS.index(contender.first_level)
    step = 1 if rising else -1
    while 0 <= index + step < len(LEVELS):
        index += step
        if holds(load(server, contender, LEVELS[index])) != rising:
            return LEVELS[index - 1 if rising else index]
    return LEVELS[-1] if rising else 0


def burst_us(names: list[str], kind: str = "text") -> dict[str, float]:
    """The servers take turns, because a shared machine's speed drifts from minute to minute."""
    with ExitStack() as stack:
        servers = {name: stack.enter_context(serving(CONTENDERS[name])) for name in names}
        # The first round warms up compilers and caches.
        rounds = [
            {name: load(servers[name], CONTENDERS[name], 10, 500, 0, kind) for name in names}
            for _ in range(1 + BURST_ROUNDS)
        ][1:]
    assert not any(burst["broken"] for each in rounds for burst in each.values())
    return {name: median(each[name]["cpu_us_per_token"] for each in rounds) for name in names}


def measure(contender: Contender) -> dict[str, float]:
    with serving(contender) as server:
        load(server, contender, 10, 500, 0)  # To warm up.
        idle = [load(server, contender, 1, 100) for _ in range(3)]
        loaded = load(server, contender, contender.first_level)
        return {
            "capacity": capacity(server, contender, rising=holds(loaded)),
            "first_token_ms": median(each["first_token_ms_p50"] for each in idle),
            "delay_p99_ms": median(each["delay_ms_p99"] for each in idle),
            "mb_per_answer": round((loaded["peak_rss_mb"] - loaded["rss_before_mb"]) / loaded["streams"], 2),
        }


def plot(results: dict[str, dict[str, float]]) -> str:
    panels = {"burst_us": "CPU per token, µs (less is better)", "capacity": "Concurrent answers on one core"}
    shapes = []
    for column, (figure, title) in enumerate(panels.items()):
        left, most = 215 + column * 300, max(each[figure] for each in results.values())
        shapes.append(f'<text x="{left}" y="22" font-weight="bold">{title}</text>')
        for row, (name, figures) in enumerate(results.items()):
            top, width, ours = 36 + row * 26, 240 * figures[figure] / most, CONTENDERS[name].is_ours
            colour, label = ("#0c7a5a", f"chat_stream, {name}") if ours else ("#9aa3ab", name)
            shapes.append(f'<rect x="{left}" y="{top}" width="{width:.0f}" height="18" fill="{colour}"/>')
            shapes.append(f'<text x="{left + width + 6:.0f}" y="{top + 14}">{figures[figure]:g}</text>')
            shapes += [f'<text x="205" y="{top + 14}" text-anchor="end">{label}</text>'] * (not column)
    size = f'width="810" height="{46 + 26 * len(results)}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CONTENDERS))
    parser.add_argument("--plot", type=Path, help="Write an SVG here.")
    arguments = parser.parse_args()
    settings.configure()  # This process only needs Django to create a database.
    django.setup()
    results = {}
    for name, burst in burst_us(arguments.names or list(CONTENDERS)).items():
        print(name, file=sys.stderr)
        results[name] = {"burst_us": burst, **measure(CONTENDERS[name])}
    print("| Server | Burst CPU, µs | Capacity | First token, ms | Delay p99, ms | MB an answer |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, figures in results.items():
        print(f"| {name} |", " | ".join(f"{value:g}" for value in figures.values()), "|")
    if arguments.plot:
        arguments.plot.write_text(plot(results))


if __name__ == "__main__":
    main()
