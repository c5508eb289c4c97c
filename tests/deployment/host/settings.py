"""A site with every habit that is known to break streaming."""

import os

from tests.site.settings import *  # noqa: F403
from tests.site.settings import DATABASES, INSTALLED_APPS, MIDDLEWARE

INSTALLED_APPS = [*INSTALLED_APPS, "tests.deployment.host"]
AUTH_USER_MODEL = "host.Member"
ROOT_URLCONF = "tests.deployment.host.urls"
FORCE_SCRIPT_NAME = "/store"
STATIC_URL = "/store/static/"
SESSION_SAVE_EVERY_REQUEST = True
MIDDLEWARE = [
    "django.middleware.gzip.GZipMiddleware",
    "django.middleware.http.ConditionalGetMiddleware",
    "django.middleware.common.CommonMiddleware",
    *MIDDLEWARE,  # WhiteNoise, which is sync only, is among these.
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
]

DATABASES["default"] |= {"ATOMIC_REQUESTS": True, "OPTIONS": {"pool": {"min_size": 1, "max_size": 2}}}
DATABASES["other"] = {**DATABASES["default"]}

_hosts = {"hosts": [os.environ["REDIS_URL"]]}
CHANNEL_LAYERS = {"default": {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": _hosts}}
CHAT_STREAM = {"CHANNEL_LAYER": "default", "HEARTBEAT_SECONDS": 0.3}
