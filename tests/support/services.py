"""PostgreSQL, Redis and nginx of a test's own, which it may stop, restart or configure."""

import glob
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from django.db import OperationalError

from tests.support.needs import require
from tests.support.servers import Process, connect, free_port

OFF_THE_PATH = [
    "/usr/sbin",
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgres*/bin",
]


def find_program(name):
    folders = [folder for pattern in OFF_THE_PATH for folder in sorted(glob.glob(pattern), reverse=True)]
    path = shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *folders]))
    require(path, f"{name} is not installed.")
    return path


def shared_postgres():
    """The URL of a server on which tests may create databases, and which they leave running."""
    url = os.environ.get("TEST_POSTGRES_URL", "postgres://postgres@127.0.0.1/postgres")
    try:
        with connect(url) as connection:
            connection.cursor()
    except OperationalError:
        require(False, f"PostgreSQL does not answer on {urlsplit(url).hostname}. Set TEST_POSTGRES_URL.")
    return url


class Service(ExitStack):
    """Runs from `with` to its end. Between the two, `stop()` and `start()` keep its port and its data."""

    def __enter__(self):
        with ExitStack() as undo:
            # Not pytest's folder, which a program that gives up root's rights cannot enter.
            self.folder = Path(undo.enter_context(tempfile.TemporaryDirectory()))
            self.folder.chmod(0o755)
            self.port = free_port()
            self.prepare()
            self.start()
            self.push(undo.pop_all())
        self.callback(self.stop)
        return self

    def prepare(self):
        pass

    def start(self):
        self._process = Process(self.command(), self.port, self.folder / "log")

    def stop(self):
        self._process.stop()


class Redis(Service):
    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}"

    def command(self):
        address = ["--bind", "127.0.0.1", "--port", str(self.port)]
        return [find_program("redis-server"), *address, "--save", "", "--dir", self.folder]


class Postgres(Service):
    """Keyword arguments are settings of the server."""

    def __init__(self, **settings):
        super().__init__()
        self._settings = settings
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL will not run as root.

    @property
    def url(self):
        return f"postgres://postgres@127.0.0.1:{self.port}/postgres"

    def prepare(self):
        if self._user:
            shutil.chown(self.folder, self._user)
        self._control("initdb", "-o", "-U postgres -A trust -E UTF8 --locale=C --no-sync")
        settings = {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""}
        with (self.folder / "data" / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in (settings | self._settings).items())

    def start(self):
        self._control("start", "-l", "log")

    def stop(self, mode="fast"):
        """The mode "immediate" is a crash."""
        if (self.folder / "data" / "postmaster.pid").exists():
            self._control("stop", "-m", mode)

    def _control(self, *arguments):
        command = [find_program("pg_ctl"), *arguments, "-D", "data"]
        done = subprocess.run(command, cwd=self.folder, user=self._user, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


class Nginx(Service):
    """One server with these directives, and nginx's defaults for all else."""

    def __init__(self, directives):
        super().__init__()
        self._directives = directives

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def prepare(self):
        kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        folders = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        (self.folder / "nginx.conf").write_text(
            "daemon off; pid pid; error_log stderr; events {}"
            f"http {{ access_log off; {folders}"
            f"server {{ listen 127.0.0.1:{self.port}; {self._directives} }} }}"
        )

    def command(self):
        return [find_program("nginx"), "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]
