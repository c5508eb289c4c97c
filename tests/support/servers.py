"""Real server processes for the test site.

with Site(folder, provider) as site:  # a migrated SQLite file, or a new database on `database_url`'s server
    server = site.serve("daphne", settings={"CHAT_STREAM": {"LEASE_SECONDS": 2}})
    Visitor(server.url).send("Hello")
"""

import json
import os
import socket
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import dj_database_url
from django.db.utils import ConnectionHandler

from tests.support.provider import MODELS

ROOT = Path(__file__).parents[2]
COMMANDS = {
    "daphne": "-m daphne -v0 -p {port} project.asgi:application",
    "uvicorn": "-m uvicorn --log-level warning --port {port} project.asgi:application",
    "gunicorn": "-m gunicorn -k gthread --threads 32 -b 127.0.0.1:{port} project.wsgi:application",
    "runserver": "manage.py runserver --noreload 127.0.0.1:{port}",
}
_given_ports = {}


def free_port():
    """No port is given twice, as its server may take seconds to bind it."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
            if _given_ports.setdefault(port, probe) is probe:
                return port


def until(condition, timeout=15):
    """Wait for a condition, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.02)
    return value


class Process:
    """A child that listens on a port. Its output is in `log`."""

    def __init__(self, command, port, log, env=None):
        self.command, self.port, self.log, self.env = command, port, log, env
        self.url = f"http://127.0.0.1:{port}"
        self.start()

    def start(self):
        with self.log.open("a") as output:
            self.process = subprocess.Popen(
                self.command, cwd=ROOT, env=self.env, stdout=output, stderr=output
            )
        try:
            until(self._is_listening, timeout=90)
        except BaseException:
            self.kill()
            raise

    def _is_listening(self):
        assert self.process.poll() is None, self.log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            self.kill()


def connect(url):
    """A Django connection that is apart from the test's own."""
    config = dj_database_url.parse(url)
    connection = ConnectionHandler({"default": config})["default"]
    connection.ensure_connection = lambda: connection.connection or connection.connect()
    return closing(connection)


@contextmanager
def new_database(server_url):
    name = f"test_site_{uuid.uuid4().hex[:12]}"
    with connect(server_url) as admin:
        admin.cursor().execute(f"CREATE DATABASE {name}")
    try:
        yield urlsplit(server_url)._replace(path=f"/{name}").geturl()
    finally:
        with connect(server_url) as admin:
            admin.cursor().execute(f"DROP DATABASE {name}" + " WITH (FORCE)" * (admin.vendor == "postgresql"))


class Site(ExitStack):
    def __init__(self, folder, provider, database_url=None, env=None):
        super().__init__()
        self.folder = folder
        self.database_url = (
            self.enter_context(new_database(database_url))
            if database_url
            else f"sqlite:///{folder}/db.sqlite3"
        )
        self.env = {
            **os.environ,
            **provider.env,
            "DJANGO_SETTINGS_MODULE": "tests.site.settings",
            "DATABASE_URL": self.database_url,
            "MEDIA_ROOT": str(folder / "media"),
            "CHAT_MODEL": MODELS["openai"],
            **(env or {}),
        }
        self.manage("migrate")

    def manage(self, *arguments):
        done = subprocess.run(
            [sys.executable, "manage.py", *arguments], cwd=ROOT, env=self.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def serve(self, kind="daphne", settings=None, env=None):
        port = free_port()
        command = [sys.executable, *COMMANDS[kind].format(port=port).split()]
        env = {**self.env, "TEST_SETTINGS": json.dumps(settings or {}), **(env or {})}
        server = Process(command, port, self.folder / f"{kind}-{port}.log", env)
        self.callback(server.stop)
        return server

    def query(self, sql, *parameters):
        with connect(self.database_url) as connection:
            cursor = connection.cursor()
            cursor.execute(sql, parameters or None)
            return list(cursor.fetchall()) if cursor.description else None
