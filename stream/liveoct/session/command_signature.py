"""What a command of the control API is: a method whose signature and docstring say all that its callers need."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, Protocol, TypeVar, cast

from pydantic import BaseModel, ConfigDict, create_model

from liveoct.model.errors import InputError, suggest
from liveoct.sdk.settings import validate

Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass(frozen=True)
class Help:
    """In a parameter's annotation: how `liveoct ctl` presents it."""

    text: str = ""
    metavar: str | None = None
    option: str = ""
    """Such as "--before". By default, only keyword-only parameters are options, under their own names."""
    takes_words: bool = False
    """The text may be typed without quotes."""


@dataclass(frozen=True)
class Command:
    body: Callable[..., Any]
    """The method as it is written. It runs in the run's own process."""
    ctl_name: str
    """What follows `liveoct ctl`, such as "record start"."""
    is_for_pages: bool
    """Whether a page of the console may send it as it is. Such a command names no code, and no file to write."""

    @property
    def name(self) -> str:
        return self.body.__name__

    @property
    def summary(self) -> str:
        """The first paragraph of its docstring."""
        return (inspect.getdoc(self.body) or "").partition("\n\n")[0]

    @cached_property
    def parameters(self) -> list[inspect.Parameter]:
        _self, *parameters = inspect.signature(self.body).parameters.values()
        return parameters

    def call(self, controls: object, arguments: Mapping[str, Any]) -> Any:
        """Check the arguments against the parameters, and call the body. Those for `**table` come as `table`."""
        checked = dict(validate(self.arguments_model, arguments, self.ctl_name))
        further = {}
        for parameter in self.parameters:
            if parameter.kind is parameter.VAR_KEYWORD:
                further = checked.pop(parameter.name)
        if twice := checked.keys() & further.keys():
            raise InputError(f"{self.ctl_name}: '{min(twice)}' is given twice; keep one")
        return self.body(controls, **checked, **further)

    @cached_property
    def arguments_model(self) -> type[BaseModel]:
        fields: dict[str, Any] = {}
        for parameter in self.parameters:
            if parameter.kind is parameter.VAR_KEYWORD:
                fields[parameter.name] = (dict[str, Any], {})
            elif parameter.default is parameter.empty:
                fields[parameter.name] = (parameter.annotation, ...)
            else:
                fields[parameter.name] = (parameter.annotation, parameter.default)
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)


class Executes(Protocol):
    def execute(self, name: str, arguments: Mapping[str, Any]) -> Any: ...


class CommandTable(dict[str, Command]):
    """By the name of the method."""

    def __missing__(self, name: str) -> Command:
        raise InputError(f"there is no command '{name:.80}'; {suggest(name, self)}")

    def declare(self, *, ctl: str = "", for_pages: bool = False) -> Callable[[Method], Method]:
        """Enter a method in the table. A call of it then goes to its object's `execute`."""

        def decorate(body: Method) -> Method:
            self[body.__name__] = Command(body, ctl or body.__name__, for_pages)
            signature = inspect.signature(body)

            @wraps(body)
            def method(controls: Executes, /, *positional: Any, **keywords: Any) -> Any:
                arguments = signature.bind(controls, *positional, **keywords).arguments
                del arguments["self"]
                return controls.execute(body.__name__, arguments)

            return cast(Method, method)

        return decorate
