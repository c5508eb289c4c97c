"""The demo's settings, plus assistants for tests. `TEST_SETTINGS` (JSON) overrides them in a server."""

import json
import os
import tempfile

from project.settings import *  # noqa: F403
from project.settings import DATABASES, INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "tests.site"]
ROOT_URLCONF = "tests.site.urls"
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "testserver"]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

# Threads cannot all write to an SQLite database in memory. The name is unique so that suites can overlap.
_name = f"test_chat_stream_{os.getpid()}"
_is_file = "sqlite" in DATABASES["default"]["ENGINE"]
DATABASES["default"]["TEST"] = {"NAME": os.path.join(tempfile.gettempdir(), _name) if _is_file else _name}

_overrides = json.loads(os.environ.get("TEST_SETTINGS", "{}"))
DATABASES["default"].update(_overrides.pop("DATABASE", {}))
globals().update(_overrides)
