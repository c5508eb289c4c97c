import os

from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "project.settings")
django_application = get_asgi_application()

from chat_stream.serving import with_lifespan  # noqa: E402
from project.startup import start  # noqa: E402

start()
application = with_lifespan(django_application)
