import gettext
import os
import re
import shutil
import subprocess
import sys

from tests.support.needs import require
from tests.support.servers import ROOT

CATALOGUE = "locale/zh_Hans/LC_MESSAGES/django"


def test_every_text_is_in_the_compiled_chinese_catalogue(tmp_path):
    require(shutil.which("xgettext"), "gettext is not installed.")
    app = shutil.copytree(ROOT / "chat_stream", tmp_path / "chat_stream")
    subprocess.run(
        [sys.executable, "-m", "django", "makemessages", "--all"],
        cwd=app,
        check=True,
        env={"PATH": os.environ["PATH"]},
    )
    command = [
        "msgfmt",
        "--check-format",
        "--statistics",
        "-o",
        tmp_path / "fresh.mo",
        app / f"{CATALOGUE}.po",
    ]

    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr

    assert re.fullmatch(r"\d+ translated messages\.\n", report)
    assert texts_in(tmp_path / "fresh.mo") == texts_in(ROOT / "chat_stream" / f"{CATALOGUE}.mo")


def texts_in(path):
    with path.open("rb") as file:
        return {text: words for text, words in gettext.GNUTranslations(file)._catalog.items() if text}


def test_the_page_and_refusals_speak_the_visitors_language(visitor):
    chinese = {"headers": {"Accept-Language": "zh-CN"}}

    page = visitor.request("GET", "/", **chinese).content.decode()

    assert "新对话" in page and "茶铺客服" in page
    assert visitor.send(" ", **chinese).json()["error"]["message"] == "消息为空。"
