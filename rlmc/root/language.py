"""The methods that sandboxed code may call, read from the language's own classes."""

import inspect
import re
from collections.abc import Callable
from typing import Any, Literal, get_args, get_origin

from rlmc.lang.handle import Input
from rlmc.lang.query import Groups, Query

Methods = dict[str, Callable[..., Any]]


def methods_of(kind: type) -> Methods:
    """Those that only build a query. One that ran it would bypass the sandbox's checks."""
    return {
        name: method
        for base in reversed(kind.__mro__)
        for name, method in vars(base).items()
        if inspect.isfunction(method)
        and not name.startswith("_")
        and re.search(r"(Query|Groups|Self)\W*$", str(method.__annotations__.get("return")))
    }


VIEWS = methods_of(Input)
OPERATORS = methods_of(Groups) | methods_of(Query)
ASKS_A_MODEL = {name: each for name, each in OPERATORS.items() if name.endswith(("_llm", "using"))}


def usage(name: str, method: Callable[..., Any]) -> str:
    """A call of the method with its defaults, such as `join(other, on, how='inner'|'left')`."""
    _, *parameters = inspect.signature(method).parameters.values()
    return f"{name}({', '.join(map(_parameter, parameters))})"


def _parameter(parameter: inspect.Parameter) -> str:
    kinds = [parameter.annotation, *get_args(parameter.annotation)]
    choices = [each for kind in kinds if get_origin(kind) is Literal for each in get_args(kind)]
    others = [repr(each) for each in choices if each != parameter.default]
    return "|".join([str(parameter.replace(annotation=parameter.empty)), *others])


def summary(method: Callable[..., Any]) -> str:
    return (inspect.getdoc(method) or "").partition("\n")[0].replace("`", "")


def takes_type(name: str, keyword: str | None) -> bool:
    """Whether the keyword declares a column's type, as `topic` does in `map_llm(topic=str)`."""
    named = inspect.signature(OPERATORS[name]).parameters if name in OPERATORS else {}
    return bool({"outputs", "types"} & {*named}) and keyword not in (*named, "on_error")
