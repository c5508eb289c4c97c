import os
import re
import subprocess
import sys

import httpx

from tests.docs.manual import sections
from tests.support.provider import Call, Say
from tests.support.servers import ROOT, Process, free_port
from tests.support.visitor import Visitor

FILES = ["settings.py", "assistants.py", "urls.py"]
EXAMPLES = sections("quickstart.md")["Quickstart"].examples


def test_it_takes_at_most_15_lines():
    assert sum(bool(line.strip()) for source in EXAMPLES for line in source.split("\n")) <= 15


def test_its_steps_give_a_working_chat(tmp_path, provider, request):
    env = {**os.environ, **provider.env, "PYTHONPATH": str(ROOT), "DJANGO_SUPERUSER_PASSWORD": "tea"}
    del env["DJANGO_SETTINGS_MODULE"]

    def python(command):
        subprocess.run([sys.executable, *command.split()], cwd=tmp_path, env=env, check=True)

    python("-m django startproject mysite .")
    for name, source in zip(FILES, EXAMPLES, strict=True):
        with (tmp_path / "mysite" / name).open("a") as file:
            file.write(source)
    python("manage.py migrate")
    python("manage.py createsuperuser --noinput --username ann --email ann@example.com")
    port = free_port()
    command = [sys.executable, tmp_path / "manage.py", "runserver", "--noreload", str(port)]
    server = Process(command, port, tmp_path / "log", env)
    request.addfinalizer(server.stop)

    visitor = Visitor(server.url, "/api/chat")
    login = visitor.http.get(f"{server.url}/chat/", follow_redirects=True)
    form = {"username": "ann", "password": "tea", "csrfmiddlewaretoken": visitor.csrf_token}
    page = visitor.http.post(login.url, data=form, follow_redirects=True)
    assert page.url.path == "/chat/"
    assets = re.findall(r'"(/static/[^"]+)"', page.text)
    assert {httpx.get(server.url + asset).status_code for asset in assets} == {200}

    script = provider.script([Call("date_joined", {})], [Say("Today.")])
    reply = visitor.send(f"When did I join? {script.marker}").read()
    assert re.match(r"\d{4}-\d\d-\d\dT", reply.of("tool-output-available")[0]["output"])
    assert reply.text == "Today."
