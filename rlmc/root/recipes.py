"""Build a real query from the steps that the sandbox recorded."""

import inspect
from collections.abc import Collection, Mapping
from itertools import chain
from typing import Any

from rlmc.errors import Refused, unknown
from rlmc.inputs import as_source
from rlmc.ir.expressions import Call
from rlmc.ir.expressions import walk as expressions_in
from rlmc.ir.nodes import Location, Node, walk
from rlmc.ir.quotes import inside
from rlmc.lang.handle import Input
from rlmc.lang.locations import written_at
from rlmc.lang.query import Groups, Query
from rlmc.root.annotations import Classes, read_annotation
from rlmc.root.hints import no_operator
from rlmc.root.language import OPERATORS, VIEWS, methods_of, usage
from rlmc.root.sandbox import portable
from rlmc.sources.source import Source

_OF_GROUPS = methods_of(Groups)


class RecipeBuilder:
    def __init__(
        self, inputs: Mapping[str, Source], classes: Classes, aliases: Collection[str]
    ) -> None:
        self._inputs, self._classes, self._aliases = inputs, classes, aliases
        self.sources: dict[str, Source] = {}
        """What the query reads: inputs, and values made in the sandbox."""

    def build(self, recipe: Any) -> Query:
        (kind, source), steps = recipe
        built: Any = Input()[self._source(kind, source)]
        for number, (name, arguments, keywords) in enumerate(steps, 1):
            if isinstance(built, Groups) and name not in _OF_GROUPS:
                break
            if name not in (OPERATORS if number > 1 else VIEWS) or not hasattr(built, name):
                raise Refused(no_operator(name))
            values = [self._argument(*each) for each in arguments]
            named = {key: self._argument(*each) for key, each in keywords.items()}
            built = self._call(getattr(built, name), _Step(name, number), values, named)
        if not isinstance(built, Query):
            raise Refused(
                f"group_by(...) is followed by .{' or .'.join(_OF_GROUPS)}, "
                "as in .agg(n='count()')."
            )
        _refuse_reading_files(built)
        return built

    def _source(self, kind: str, source: Any) -> str:
        if kind == "input":
            if source not in self._inputs:
                raise Refused(unknown("input", source, filter(None, self._inputs)))
            self.sources[source] = self._inputs[source]
            return str(source)
        name = f"value {len(self.sources) + 1}"
        self.sources[name] = as_source(portable(source))  # as text, a Path opens no file
        return name

    def _argument(self, kind: str, value: Any) -> Any:
        if kind == "type":
            return read_annotation(value, self._classes, self.build)
        return self.build(value) if kind == "query" else value

    def _call(self, method: Any, at: Location, values: list[Any], named: dict[str, Any]) -> Any:
        # The user chooses what is paid for. Code may only choose among the user's aliases.
        for option in {"model", "cheap"} & inspect.signature(method).parameters.keys():
            if named.get(option) not in (None, *self._aliases):
                raise Refused(unknown("model", str(named[option]), self._aliases))
        token = written_at.set(at)
        try:
            return method(*values, **named)
        except TypeError as error:
            written = usage(at.file, method.__func__)
            raise Refused(f"{error}. Write {written}.") from None
        finally:
            written_at.reset(token)


def _refuse_reading_files(query: Query) -> None:
    """The host would open whatever path the code had put in a column.

    This searches each node's fields, since a node need not list its expressions.
    """
    held = (each for node in walk(query._node) for each in inside(vars(node), (Call, Node)))
    calls = (each for each in held if isinstance(each, Call))
    for part in chain.from_iterable(map(expressions_in, calls)):
        if isinstance(part, Call) and part.function == "image":
            raise Refused("image(path) opens a file, which code here may not do. Use P's views.")


class _Step(Location):
    """An operator's name and its place in the chain, which tell a model more than a line number."""

    def __str__(self) -> str:
        return f"In .{self.file}(), step {self.line} of the query"
