"""The README's steps, followed in a new environment and a new project outside the checkout."""

import os
import re
import shutil
import subprocess
import sys

import httpx
import pytest

from tests.support.prompts import results_in
from tests.support.provider import Call, Say
from tests.support.servers import ROOT, Process, free_port
from tests.support.visitor import Visitor

pytestmark = pytest.mark.timeout(900)

STEP = re.compile(r"`(mysite/\w+\.py)`:\n\n```python\n(.*?)```", re.DOTALL)
STEPS = STEP.findall((ROOT / "README.md").read_text())


def run(*command, cwd, env=None):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a git repository of its own, so that changes not yet committed are tested."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run(
        "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Copy", cwd=folder
    )
    return folder


def test_the_steps_take_at_most_fifteen_lines_and_are_the_quickstarts():
    assert 0 < sum(bool(line.strip()) for _, code in STEPS for line in code.splitlines()) <= 15
    assert STEP.findall((ROOT / "docs" / "quickstart.md").read_text()) == STEPS


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_new_project_gets_a_working_chat(source, repository, tmp_path, provider, request):
    package = f"git+{repository.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", cwd=repository)
        [package] = (tmp_path / "dist").glob("*.whl")
    scripts, folder = tmp_path / "venv" / "bin", tmp_path / "site"
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(("DJANGO_", "PYTHONPATH"))
    }
    env |= {**provider.env, "DJANGO_SUPERUSER_PASSWORD": "password"}
    folder.mkdir()
    run(sys.executable, "-m", "venv", scripts.parent, cwd=folder)
    run(scripts / "pip", "install", "--no-compile", package, cwd=folder)
    run(scripts / "django-admin", "startproject", "mysite", ".", cwd=folder, env=env)
    for name, code in STEPS:
        with (folder / name).open("a") as file:
            file.write(f"\n{code}")
    manage = [scripts / "python", folder / "manage.py"]
    run(*manage, "check", "--fail-level", "WARNING", cwd=folder, env=env)
    run(*manage, "migrate", cwd=folder, env=env)
    run(*manage, "createsuperuser", "--no-input", "--username", "me", "--email", "", cwd=folder, env=env)
    port = free_port()
    server = Process([*manage, "runserver", "--noreload", str(port)], port, tmp_path / "server.log", env)
    request.addfinalizer(server.stop)

    visitor = Visitor(server.url, "/api/chat")
    login = visitor.http.get(f"{server.url}/chat/", follow_redirects=True)
    form = {"username": "me", "password": "password", "csrfmiddlewaretoken": visitor.csrf_token}
    page = visitor.http.post(login.url, data=form, follow_redirects=True)
    script = provider.script([Call("date_joined")], [Say("Today.")])

    assert "<chat-stream" in page.text
    assets = re.findall(r'(?:src|href)="(/static/[^"]+)"', page.text)
    assert assets and all(httpx.get(server.url + asset).is_success for asset in assets)
    assert visitor.send(script.marker).read().text == "Today."
    assert re.match(r"\d{4}-\d\d-\d\dT", results_in(script.requests[1])[0])
    assert "Today." in visitor.http.get(f"{server.url}/admin/chat_stream/chat/1/change/").text
