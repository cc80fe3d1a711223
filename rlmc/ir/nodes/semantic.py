"""Nodes that ask a model."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import field, replace
from typing import Any

from rlmc.errors import Refused
from rlmc.ir.columns import side_of, types_of, unprefixed
from rlmc.ir.expressions import Expr, Ref
from rlmc.ir.nodes.base import Grouping, RowWise, Semantic, Unary, keywords
from rlmc.ir.nodes.joins import JoinKind, Pairing, both_sides
from rlmc.ir.nodes.pictures import check_pictures
from rlmc.ir.nodes.tables import Selection
from rlmc.ir.rows import Schema
from rlmc.ir.tasks import Task, choosing
from rlmc.ir.terms import condition


class PerRow(Semantic, RowWise):
    """Asks about each row. A filter among its tasks drops the rows that it says no to."""

    adds_rows, stops_early = False, True

    @property
    def writes(self) -> dict[str, Any]:
        return {k: v for task in self.tasks if task.kind == "map" for k, v in task.columns.items()}

    @property
    def drops_rows(self) -> bool:
        return any(task.kind != "map" for task in self.tasks)

    @property
    def expressions(self) -> Sequence[Expr]:
        return [*self.sent, *filter(None, [self.task.when])]

    def schema(self, *inputs: Schema) -> Schema:
        if self.task.when:
            condition(self.task.when, inputs[0], "when")
        self.check_tasks(inputs[0])
        return {**inputs[0], **self.writes}


class Map(PerRow):
    """Its tasks share one request."""

    name, is_overridable = "map_llm", True


class Filter(PerRow):
    """Its tasks are asked one after another, in whichever order is cheapest."""

    name, is_overridable = "filter_llm", True


class Matching(Semantic):
    """Asks about pairs of rows."""

    candidates: int | None = field(default=None, kw_only=True)
    """How many of the most similar rows are judged for each. None means all."""
    similar: str = field(default="spelling", kw_only=True)

    @property
    def is_narrowed(self) -> bool:
        return bool(self.candidates)

    @property
    def approximation(self) -> dict[str, Any] | None:
        if not (k := self.candidates):
            return None
        name = self.task.name
        message = f"{name} judges only the {k} most similar rows for each, so it may miss matches."
        message += self._consequence
        return {"operator": name, "kind": "candidates", "k": k, "message": message}

    def shown(self) -> Iterable[object]:
        return [*self.tasks, *self._narrowing]

    @property
    def _narrowing(self) -> list[str]:
        return keywords(candidates=self.candidates, similar=self.similar.removeprefix("spelling"))

    @property
    def _consequence(self) -> str:
        """What else follows from judging only candidates."""
        return ""


class JoinLLM(Matching, Pairing):
    name, stops_early, is_overridable = "join_llm", True, True
    symmetric: bool = False
    best: bool = field(default=False, kw_only=True)

    @property
    def kind(self) -> JoinKind:
        """A filter on the best partner, were it to move, would let the next best take its place."""
        return replace(super().kind, filtered_first=("left",)) if self.best else super().kind

    @property
    def question(self) -> Task:
        return choosing(self.task) if self.best else self.task

    @property
    def expressions(self) -> Sequence[Expr]:
        return [*self.sent, *filter(None, [self.on])]

    @property
    def is_narrowed(self) -> bool:
        return bool(self.candidates or self.equal)

    def schema(self, *inputs: Schema) -> Schema:
        schema = Pairing.schema(self, *inputs)
        self.check_tasks(both := both_sides(*inputs))
        check_pictures(self.task, types_of(self.task.inputs, both), bool(self.candidates))
        if side := side_of(self.task.inputs):
            raise Refused(
                f"The instruction names only the {side} side. A join needs a column of each, "
                "as in {left.name} and {right.name}."
            )
        if self.task.cascade and not self.kind.is_pairwise:
            raise Refused(
                "A cascade's promise is about pairs, so it cannot say that a row is matched, "
                "unmatched or best. Leave out the cascade, or keep it in an inner join_llm and "
                "pass that result to join(..., how=...)."
            )
        return schema

    def shown(self) -> Iterable[object]:
        options = keywords(symmetric=self.symmetric, best=self.best)
        return [*self.tasks, *Pairing.shown(self), *self._narrowing, *options]

    @property
    def _consequence(self) -> str:
        claims = ["unmatched"] * bool(self.kind.unmatched) + ["best"] * self.best
        return f" A row is {' or '.join(claims)} only among those." if claims else ""

    def claims_absence(self, position: int) -> bool:
        """To call a partner the best is to claim that there is no better one."""
        return position == 1 and (self.best or "left" in self.kind.unmatched)

    def may_shrink(self, side: str) -> bool:
        """Fewer right rows would change which are the most similar."""
        return side == "left" or not self.candidates


class Resolve(Matching, Unary):
    name, adds_rows, writes = "resolve_llm", False, ("entity",)

    @property
    def expressions(self) -> Sequence[Expr]:
        return [Ref(unprefixed(name)) for name in self.task.inputs]

    def schema(self, *inputs: Schema) -> Schema:
        types = types_of(map(unprefixed, self.task.inputs), inputs[0])
        check_pictures(self.task, types, bool(self.candidates))
        return {**inputs[0], "entity": int}


class Reduce(Semantic, Grouping):
    name, stops_early = "reduce_llm", True

    @property
    def expressions(self) -> Sequence[Expr]:
        return [*map(Ref, self.by), *self.sent]

    def schema(self, *inputs: Schema) -> Schema:
        self.check_tasks(inputs[0])
        outputs = {output.name: output.type for output in self.task.outputs}
        if clash := outputs.keys() & set(self.by):
            raise Refused(f"{clash.pop()!r} is a group's key. Give the output another name.")
        return types_of(self.by, inputs[0]) | outputs

    def shown(self) -> Iterable[object]:
        return [*self.tasks, *keywords(by=self.by)]


class Rank(Semantic, Selection):
    name = "rank_llm"
    k: int | None
    by: tuple[str, ...] = ()
    by_lists: bool = False

    @property
    def expressions(self) -> Sequence[Expr]:
        return [*map(Ref, self.by), *self.sent]

    def schema(self, *inputs: Schema) -> Schema:
        self.check_tasks(inputs[0])
        return super().schema(*inputs)

    def shown(self) -> Iterable[object]:
        return [*self.tasks, *keywords(k=self.k, by=self.by)]

    @property
    def most_rows(self) -> float:
        return min(self.k, super().most_rows) if self.k and not self.by else super().most_rows

    def independent(self, schema: Schema) -> Collection[str]:
        return self.by if self.k or self.by else schema
