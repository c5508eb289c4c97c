"""Settings for gunicorn."""

from django.utils.module_loading import import_string

preload_app = True
workers = 2


def post_worker_init(worker):
    import_string("chat_stream.serving.warm_up")()
