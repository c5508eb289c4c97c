"""The real `ai` clients, running in Node and driven from Python through tests/js/driver.js."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from .needs import require

JS = Path(__file__).resolve().parents[1] / "js"


class NodeError(Exception):
    pass


class Node:
    def __init__(self, process):
        self._process = process

    def call(self, command, **arguments):
        """Run one of the driver's commands and return its result."""
        print(json.dumps({"command": command, **arguments}), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        if not line:
            raise NodeError(f"Node exited during {command!r}.")
        reply = json.loads(line)
        if "failure" in reply:
            raise NodeError(reply["failure"])
        return reply.get("result")


def require_node(project=JS):
    require(shutil.which("node"), "Node is not installed.")
    require((project / "node_modules").is_dir(), f"Run `npm install` in {project}.")


@contextmanager
def running_node():
    require_node()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["node", JS / "driver.js"], encoding="utf-8", **pipes) as process:
        try:
            yield Node(process)
        finally:
            process.kill()
