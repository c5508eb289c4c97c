"""System checks. They run before every command, so none imports LiteLLM or opens a connection."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.checks import CheckMessage, Error, Warning, register
from django.core.exceptions import ImproperlyConfigured
from django.template import TemplateDoesNotExist, TemplateSyntaxError
from django.template.loader import get_template
from django.urls import URLPattern, URLResolver, get_resolver
from django.utils.module_loading import import_string

from chat_stream.assistants import Assistant, registry
from chat_stream.conf import Quota, conf
from chat_stream.db import database
from chat_stream.engine.agent import overrides
from chat_stream.engine.loop import declared_tools
from chat_stream.runtime.frames import namespace

TAG = "chat_stream"
Findings = Iterator[CheckMessage]
Mounts = dict[type[Assistant], list[tuple[str, ...]]]
"""For each mounted assistant, the URL namespaces around each of its mounts."""

MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
]
PUBSUB = "channels_redis.pubsub.RedisPubSubChannelLayer"
TIMEOUTS = ["first_token_timeout", "idle_timeout", "tool_timeout", "total_timeout"]


@register(TAG)
def check_site(**kwargs: Any) -> list[CheckMessage]:
    try:
        conf()
    except ImproperlyConfigured as error:
        return [_error(1, str(error), "Correct that key, or remove it to get the default.")]
    mounts = _mounts()
    found = [*_storage(), *_database(), *_channel_layer(), *(_host() if mounts else ())]
    for assistant, places in mounts.items():
        found += _mounting(assistant, places)
    for assistant in dict.fromkeys([*mounts, *filter(_is_leaf, registry.values())]):
        found += _assistant(assistant(), is_mounted=assistant in mounts)
    return found


@register(TAG, deploy=True)
def check_deployment(**kwargs: Any) -> list[CheckMessage]:
    """What is fine while a site is being built, or is meant."""
    mounts = _mounts()
    found: list[CheckMessage] = []
    for assistant in filter(_is_leaf, registry.values()):
        if assistant not in mounts:
            hint = f'Add mount("api/chat", {assistant.__name__}) to urlpatterns, unless only Python calls it.'
            found.append(_warning(5, "It is not mounted, so no page can use it.", hint, assistant))
    return found


def _error(number: int, message: str, hint: str, about: type[Assistant] | None = None) -> Error:
    return Error(message, hint, about and about.__qualname__, f"{TAG}.E{number:03}")


def _warning(number: int, message: str, hint: str, about: type[Assistant] | None = None) -> Warning:
    return Warning(message, hint, about and about.__qualname__, f"{TAG}.W{number:03}")


def _is_leaf(assistant: type[Assistant]) -> bool:
    """A class that others extend may be unfinished on purpose."""
    return not any(other is not assistant and issubclass(other, assistant) for other in registry.values())


def _mounts() -> Mounts:
    found: Mounts = defaultdict(list)

    def visit(patterns: Sequence[URLPattern | URLResolver], around: tuple[str, ...]) -> None:
        for each in patterns:
            if isinstance(each, URLResolver):
                visit(each.url_patterns, (*around, each.namespace) if each.namespace else around)
            elif each.name == "api" and "assistant_class" in getattr(each.callback, "view_initkwargs", ()):
                found[vars(each.callback)["view_initkwargs"]["assistant_class"]].append(around)

    if getattr(settings, "ROOT_URLCONF", None):
        visit(get_resolver().url_patterns, ())
    return dict(found)


def _mounting(assistant: type[Assistant], places: list[tuple[str, ...]]) -> Findings:
    if (namespace(assistant.name),) not in places:
        message = f"It is mounted inside the URL namespace {places[0][0]!r}, where its URLs cannot be found."
        yield _error(7, message, "Mount it in the root URLconf, or in one without an app_name.", assistant)
    elif len(places) > 1:
        hint = "Mount it once. For a second URL, mount a subclass."
        yield _warning(4, "It is mounted more than once, and links will name only one URL.", hint, assistant)


def _host() -> Findings:
    for path in MIDDLEWARE:
        if not any(_extends(each, path) for each in settings.MIDDLEWARE):
            yield _error(2, "The chat needs sessions and request.user.", f"Add {path!r} to MIDDLEWARE.")
    if not apps.is_installed("django_htmx"):
        hint = "Add 'django_htmx' to INSTALLED_APPS. Silence this if you use only the API."
        yield _warning(1, "The chat page and the template tag cannot load htmx.", hint)


def _extends(path: str, base: str) -> bool:
    """By name, as importing the base class may need an app that is not installed."""
    try:
        ancestors = getattr(import_string(path), "__mro__", ())
    except ImportError:
        return False
    return any(f"{each.__module__}.{each.__name__}" == base for each in ancestors)


def _storage() -> Findings:
    if (alias := conf().STORAGE) not in settings.STORAGES:
        yield _error(3, f"CHAT_STREAM['STORAGE'] is {alias!r}.", "Name one of the keys of STORAGES.")


def _database() -> Findings:
    connection: Any = database()
    if connection.vendor == "sqlite" and connection.settings_dict["NAME"] == ":memory:":
        message = "Answers are written by other threads, which cannot see an SQLite database in memory."
        yield _warning(2, message, "Give the database a file's NAME.")
    if not connection.settings_dict["AUTOCOMMIT"]:
        yield _error(4, "Without AUTOCOMMIT no answer would be stored.", "Remove it from DATABASES.")
    level = connection.settings_dict["OPTIONS"].get("isolation_level")
    # psycopg numbers the levels, and MySQL names them.
    if connection.vendor != "sqlite" and str(getattr(level, "name", level)).lower().startswith(
        ("rep", "ser")
    ):
        message = "At this isolation level, parallel requests to one chat or one quota fail."
        yield _warning(6, message, "Use read committed, which is Django's default.")


def _channel_layer() -> Findings:
    alias = conf().CHANNEL_LAYER
    layer = getattr(settings, "CHANNEL_LAYERS", {}).get(alias)
    if layer is None:
        if "CHANNEL_LAYER" in conf().model_fields_set:
            yield _error(5, f"CHANNEL_LAYERS has no {alias!r}.", "Add it, or remove CHAT_STREAM's key.")
        return
    backend = layer.get("BACKEND", "")
    try:
        import_string(backend)
    except ImportError as error:
        hint = "For Redis, install django-chat-stream[redis]."
        yield _error(5, f"The channel layer {alias!r} cannot be imported: {error}", hint)
    hint = f"Give the chat a layer of its own with the backend {PUBSUB!r}, or none."
    if _extends(backend, "channels.layers.InMemoryChannelLayer"):
        yield _warning(3, f"The channel layer {alias!r} is in memory, and reaches no other worker.", hint)
    elif _extends(backend, "channels_redis.core.RedisChannelLayer"):
        yield _warning(
            3, f"The channel layer {alias!r} drops messages under load and times out when idle.", hint
        )


def _assistant(assistant: Assistant, *, is_mounted: bool) -> Findings:
    kind = type(assistant)
    supplied = any(overrides(assistant, hook) for hook in ("respond", "prepare_step", "on_start"))
    if is_mounted and not (assistant.model or supplied):
        yield _error(
            6, "It has no model.", 'Set model to a LiteLLM name, such as "openai/gpt-4o-mini".', kind
        )
    try:
        names = [tool.name for tool in declared_tools(assistant)]
    except Exception as error:
        yield _error(8, f"Its tools are wrong: {error}", "List typed functions or Tool objects.", kind)
    else:
        for name in sorted({name for name in names if names.count(name) > 1}):
            yield _error(8, f"It has two tools named {name!r}.", "Rename one with @tool(name=...).", kind)
    if template := assistant.instructions_template:
        try:
            get_template(template)
        except (TemplateDoesNotExist, TemplateSyntaxError) as error:
            message = f"Its instructions_template cannot be loaded: {error!r}"
            yield _error(9, message, "Name a Django template that the site's loaders can find.", kind)
    for name, expected in _wrong_values(assistant):
        yield _error(10, f"Its {name} is {getattr(assistant, name)!r}.", f"It must be {expected}.", kind)


def _wrong_values(assistant: Assistant) -> Iterator[tuple[str, str]]:
    for name, kind in [("fallback_models", str), ("quotas", Quota)]:
        value = getattr(assistant, name)
        if not (isinstance(value, list | tuple) and all(isinstance(each, kind) for each in value)):
            yield name, f"a list of {kind.__name__}"
    for name in ("max_steps", *TIMEOUTS):
        if not (isinstance(value := getattr(assistant, name), int | float) and value > 0):
            yield name, "a number above zero"
    patience = assistant.unwatched_timeout
    if not (patience is None or (type(patience) in (int, float) and patience >= 0)):
        yield "unwatched_timeout", "seconds, or None to let every answer finish"
