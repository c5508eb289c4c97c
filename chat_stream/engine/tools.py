"""Tools: typed functions that a model may call."""

import inspect
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from string import Formatter
from types import MethodType, SimpleNamespace
from typing import Any, Self, TypedDict, Unpack, get_type_hints, overload

from asgiref.sync import iscoroutinefunction
from django.utils.functional import Promise
from django.utils.text import capfirst
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from chat_stream.errors import ToolError
from chat_stream.protocol import Json, dumps

if sys.version_info >= (3, 14):
    from annotationlib import Format

    # By default it would fail on a hint that exists for type checkers alone.
    signature = partial(inspect.signature, annotation_format=Format.FORWARDREF)
else:
    signature = inspect.signature

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
CONTEXT_PARAMETER = "ctx"


@dataclass(frozen=True, slots=True)
class Approval:
    """Makes a tool wait for a person's decision."""

    prompt: str | Promise = ""
    """The question to ask, formatted with the call's arguments."""
    by: str = ""
    """The Django permission that a decider needs. By default the chat's owner decides."""
    when: Callable[..., Any] | None = None
    """Gets `ctx` and the arguments by name, and says whether this call needs approval."""
    expires: timedelta = timedelta(days=1)


@dataclass(frozen=True, slots=True, kw_only=True)
class Tool:
    """Build one with `@tool`, or directly when the JSON schema is known only at run time."""

    name: str
    function: Callable[..., Any]
    schema: Json
    description: str = ""
    label: str | Promise = ""
    approval: Approval | None = None
    client: bool = False
    timeout: float | None = None
    to_model: Callable[[Any], Any] | None = None
    arguments: type[BaseModel] | None = None
    """Validates a call. Without it the tool is dynamic: `function` gets `ctx` and the arguments' dict."""
    takes_context: bool = True

    def __post_init__(self) -> None:
        if not NAME.fullmatch(self.name):
            raise ValueError(f"A tool's name is up to 64 letters, digits, '_' and '-', not {self.name!r}.")
        if self.client and self.approval:
            raise ValueError(f"The tool {self.name!r} runs in the browser, so it cannot ask for approval.")

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        return self if instance is None else replace(self, function=MethodType(self.function, instance))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @property
    def is_async(self) -> bool:
        return iscoroutinefunction(self.function) or inspect.isasyncgenfunction(self.function)

    @property
    def is_dynamic(self) -> bool:
        return self.arguments is None

    @property
    def title(self) -> str:
        return str(self.label or capfirst(self.name.replace("_", " ")))

    @property
    def definition(self) -> Json:
        function = {"name": self.name, "description": self.description, "parameters": self.schema}
        return {"type": "function", "function": function}

    def validate(self, arguments: Json) -> dict[str, Any]:
        if self.arguments is None:
            return arguments
        try:
            parsed = self.arguments.model_validate_json(dumps(arguments))
        except ValidationError as error:
            raise ToolError(f"Invalid arguments: {describe_problems(error)}") from error
        fields = self.arguments.model_fields
        return {str(field.alias): getattr(parsed, name) for name, field in fields.items()}

    def start(self, context: object, arguments: dict[str, Any]) -> Any:
        if self.is_dynamic:
            return self.function(context, arguments)
        return self.function(**arguments, **({CONTEXT_PARAMETER: context} if self.takes_context else {}))


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    label: str | Promise
    approval: Approval | bool
    client: bool
    timeout: float
    to_model: Callable[[Any], Any]


@overload
def tool(function: Callable[..., Any], /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a function or method. Its docstring and type hints are what the model reads."""

    def build(function: Callable[..., Any]) -> Tool:
        parameters = signature(function).parameters
        hidden = ("self", CONTEXT_PARAMETER)
        arguments = _arguments_model(function, [p for p in parameters.values() if p.name not in hidden])
        schema = arguments.model_json_schema(schema_generator=_UntitledSchema)
        del schema["title"]
        fields: dict[str, Any] = {"name": function.__name__, "description": inspect.getdoc(function) or ""}
        fields |= options
        approval = fields.pop("approval", None)
        if isinstance(approval, Approval):
            _check_prompt(approval.prompt, function.__name__, parameters.keys() - hidden)
        return Tool(
            function=function,
            schema=schema,
            arguments=arguments,
            takes_context=CONTEXT_PARAMETER in parameters,
            approval=Approval() if approval is True else approval or None,
            **fields,
        )

    return build(function) if function else build


def describe_problems(error: ValidationError) -> str:
    """Name what is wrong without repeating the input."""
    problems = [(".".join(map(str, each["loc"])), each["msg"]) for each in error.errors()[:5]]
    return "; ".join(f"{place}: {text}" if place else text for place, text in problems)


def _check_prompt(prompt: str | Promise, name: str, arguments: set[str]) -> None:
    # A lazy translation cannot be read while apps are still loading.
    for _text, field, *_format in Formatter().parse(prompt if isinstance(prompt, str) else ""):
        if field is not None and re.split(r"[.\[]", field)[0] not in arguments:
            raise TypeError(f"The approval prompt of {name}() uses {field!r}, which is not an argument.")


class _UntitledSchema(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def _arguments_model(function: Callable[..., Any], parameters: list[inspect.Parameter]) -> type[BaseModel]:
    for each in parameters:
        if each.annotation is each.empty or each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            raise TypeError(f"The tool {function.__name__}() needs {each.name!r} to be named and typed.")
    # Only these hints are resolved: those of `ctx` and the result may exist for type checkers alone.
    annotated = SimpleNamespace(__annotations__={each.name: each.annotation for each in parameters})
    hints = get_type_hints(annotated, inspect.unwrap(function).__globals__, include_extras=True)
    fields: dict[str, Any] = {}
    for index, each in enumerate(parameters):
        if isinstance(each.default, FieldInfo):
            raise TypeError(f"In {function.__name__}(), put the Field() of {each.name!r} in Annotated[].")
        # Aliases let a parameter be called `schema` or `copy`, which a pydantic model uses itself.
        default = ... if each.default is each.empty else each.default
        fields[f"argument_{index}"] = (hints[each.name], Field(default, alias=each.name))
    config = ConfigDict(extra="forbid", allow_inf_nan=False)
    return create_model(function.__name__, __config__=config, **fields)
