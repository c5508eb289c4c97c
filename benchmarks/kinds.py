"""CPU per token for text, reasoning and tool arguments: `python -m benchmarks.kinds`. Needs as `compare`."""

import sys

from benchmarks.compare import CONTENDERS, burst_us, load, serving

KINDS = ("text", "reasoning", "arguments")
NAMES = (
    "ai-sdk",
    "uvicorn",
    *(f"uvicorn-{each}" for each in ("anthropic", "gemini", "responses", "bedrock")),
)
PACED_STREAMS = 100


def paced_us(name: str, kind: str) -> int:
    contender = CONTENDERS[name]
    with serving(contender) as server:
        load(server, contender, 10, 500, 0, kind)  # To warm up.
        paced = load(server, contender, PACED_STREAMS, kind=kind)
    assert not paced["broken"]
    return paced["cpu_us_per_token"]


def column(names: list[str], kind: str) -> dict[str, str]:
    streaming = [name for name in names if not (kind == "arguments" and "gemini" in name)]
    return {name: f"{burst:g} / {paced_us(name, kind)}" for name, burst in burst_us(streaming, kind).items()}


def main() -> None:
    names = sys.argv[1:] or list(NAMES)
    columns = [column(names, kind) for kind in KINDS]
    print("| Server, µs a token: burst / paced |", " | ".join(KINDS), "|")
    print("|---|--:|--:|--:|")
    for name in names:
        print(f"| {name} |", " | ".join(each.get(name, "sent whole") for each in columns), "|")


if __name__ == "__main__":
    main()
