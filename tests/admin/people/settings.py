from tests.site.settings import *  # noqa: F403
from tests.site.settings import INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "tests.admin.people"]
AUTH_USER_MODEL = "people.Person"
ROOT_URLCONF = "tests.admin.people.urls"
MIGRATION_MODULES = dict.fromkeys(["admin", "auth", "chat_stream", "contenttypes", "sessions", "shop"])
