"""The user's functions that sandboxed code may call."""

import asyncio
import inspect
import keyword
import textwrap
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pydantic

from rlmc.errors import Error, Refused
from rlmc.ir.values import encode
from rlmc.root.answer_type import validation_errors
from rlmc.root.sandbox import portable

_RESERVED = ("P", "context", "rlm", "query", "Labels", "Field", "Literal", "Annotated", "Final")


@dataclass(frozen=True)
class Tool:
    function: Callable[..., Any]
    reads_only: bool = False
    """It is free and changes nothing, so a copy that runs ahead may call it too."""

    def declaration(self, name: str) -> str:
        """Its signature and docstring, then the fields of any class that those name."""
        lines = [inspect.getdoc(self.function) or ""]
        for parameter, adapter in self._adapters.items():
            with suppress(pydantic.PydanticUserError):
                if {"$defs", "properties", "enum"} & (schema := adapter.json_schema()).keys():
                    lines.append(f"{parameter}, as plain data: {encode(schema)}")
        about = textwrap.indent("\n".join(filter(None, lines)), " " * 6)
        return f"  {name}{self._signature or '(...)'}\n{about}"

    async def call(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        try:
            if self._signature:
                bound = self._signature.bind(*args, **kwargs)
                self._validate(bound)
                args, kwargs = bound.args, bound.kwargs
        except Error as error:
            raise Error(
                f"{name} was not called: an argument has the wrong type.\n{error}"
            ) from None
        except Exception as error:  # noqa: BLE001 (a missing argument, or the user's validator)
            raise Error(f"{name} failed with {type(error).__name__}: {error}") from None
        try:
            value = await asyncio.to_thread(self.function, *args, **kwargs)
            return portable(await value if inspect.isawaitable(value) else value)
        except Exception as error:  # the user's own code, whose failure the model may mend
            raise Error(f"{name} failed with {type(error).__name__}: {error}") from error

    def _validate(self, bound: inspect.BoundArguments) -> None:
        for name, value in bound.arguments.items():
            # `limit: int = None` is common, and passing its own default must work.
            if name in self._adapters and value is not bound.signature.parameters[name].default:
                try:
                    bound.arguments[name] = self._adapters[name].validate_python(value)
                except pydantic.ValidationError as error:
                    raise Error(validation_errors(name, error)) from None

    @cached_property
    def _signature(self) -> inspect.Signature | None:
        try:
            return inspect.signature(self.function)
        except (TypeError, ValueError):  # some built-in functions have none
            return None

    @cached_property
    def _adapters(self) -> dict[str, pydantic.TypeAdapter[Any]]:
        """For each parameter, and the result, whose declared type pydantic can validate."""
        if not self._signature:
            return {}
        wrapped = inspect.unwrap(getattr(self.function, "func", self.function))
        space = vars(inspect.getmodule(wrapped) or typing)
        result = inspect.Parameter("result", inspect.Parameter.KEYWORD_ONLY)
        parameters = {
            **self._signature.parameters,
            "return": result.replace(annotation=self._signature.return_annotation),
        }
        adapters: dict[str, pydantic.TypeAdapter[Any]] = {}
        for name, each in parameters.items():
            holder = type("Holder", (), {"__annotations__": {name: each.annotation}})
            with suppress(pydantic.PydanticUserError, NameError, TypeError, SyntaxError):
                kind: Any = typing.get_type_hints(holder, space, include_extras=True)[name]
                if kind is not each.empty:
                    kind = tuple[kind, ...] if each.kind is each.VAR_POSITIONAL else kind
                    kind = dict[str, kind] if each.kind is each.VAR_KEYWORD else kind
                    if (adapter := pydantic.TypeAdapter(kind)).pydantic_complete:
                        adapters[name] = adapter
        return adapters


def named_tools(given: Any) -> dict[str, Tool]:
    if callable(given) or not isinstance(given, Iterable):
        raise Refused("tools is a list of functions, or a dict from names to functions.")
    pairs = (
        list(given.items())
        if isinstance(given, Mapping)
        else [(getattr(function, "__name__", ""), function) for function in given]
    )
    tools: dict[str, Tool] = {}
    for name, function in pairs:
        if not (callable(function) or isinstance(function, Tool)):
            raise Refused(f"A tool is a function, not {function!r:.100}.")
        is_name = isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)
        if not is_name or name.startswith("_") or name in (*_RESERVED, *tools):
            raise Refused(f"A tool cannot be called {name!r}. Name it, as in tools={{'find': f}}.")
        tools[name] = function if isinstance(function, Tool) else Tool(function)
    return tools
