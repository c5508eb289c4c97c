"""The helpers under `manage.py test`, in a process of their own."""

import os
import subprocess
import sys

from tests.support.servers import ROOT

RUN_TESTS = """
import socket, sys
from django.core.management import execute_from_command_line

sys.modules["litellm"] = None  # Importing it now raises.
socket.socket.connect = None
execute_from_command_line(["manage.py", "test", "tests.testing.test_database", "--shuffle"])
"""


def test_they_work_on_sqlite_in_memory_without_litellm_or_a_network():
    env = {**os.environ, "DJANGO_SETTINGS_MODULE": "project.settings", "DATABASE_URL": "sqlite://:memory:"}
    done = subprocess.run(
        [sys.executable, "-c", RUN_TESTS], cwd=ROOT, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Ran 14 tests" in done.stderr
