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


def measure(name: str) -> list[str]:
    contender, cells = CONTENDERS[name], []
    with serving(contender) as server:
        for kind in KINDS:
            if kind == "arguments" and "gemini" in name:
                cells.append("sent whole")
                continue
            burst = burst_us(server, contender, kind)
            paced = load(server, contender, PACED_STREAMS, kind=kind)
            assert not paced["broken"]
            cells.append(f"{burst:g} / {paced['cpu_us_per_token']}")
    return cells


def main() -> None:
    rows = {name: measure(name) for name in sys.argv[1:] or NAMES}
    print("| Server, µs a token: burst / paced |", " | ".join(KINDS), "|")
    print("|---|--:|--:|--:|")
    for name, cells in rows.items():
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
