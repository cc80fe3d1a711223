"""What a run gives back."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from rlmc.api import conversions, writing
from rlmc.api.conversions import M
from rlmc.display import as_html
from rlmc.errors import Incomplete
from rlmc.ir.rows import Row, Schema
from rlmc.models.usage import Usage
from rlmc.phrases import counted
from rlmc.runtime.outcomes import Failure
from rlmc.runtime.run import Approximation

_STOPS = {
    "usd": "the cap on dollars",
    "calls": "the cap on requests",
    "tokens": "the cap on tokens",
    "seconds": "the cap on seconds",
    "iterations": "the cap on iterations",
    "subcalls": "the cap on subcalls",
    "provider": "the provider",
    "interrupt": "an interrupt",
}


@dataclass(frozen=True, repr=False)
class Result:
    """What a run computed, what it lacks and what it cost.

    >>> result = rlmc.run(lambda P: P.rows().derive(half="1 / n"), [{"n": 2}, {"n": "x"}])
    >>> result.complete, result.partial, result.failures[0].row
    (False, [{'n': 2, 'half': 0.5}], {'n': 'x'})
    """

    partial: Any
    """What was computed from the rows that were answered."""
    stopped: str | None
    """What stopped the run, such as "usd", "provider" or "interrupt"."""
    failures: Sequence[Failure]
    """Each row that failed, with its operator and error."""
    usage: Usage
    """The requests, tokens and dollars that were spent."""
    approximations: Sequence[Approximation] = ()
    """Each step that was inexact by request."""
    notes: Sequence[str] = ()
    """What the run had to say, such as why a provider stopped it."""
    plan: str = ""
    """The plan, with what each operator did."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """What only some kinds of run have, as JSON values."""
    _schemas: Mapping[str, Schema] = field(default_factory=dict, compare=False)
    """Each output's columns, which a table with no rows cannot tell."""
    _index: tuple[Any, Sequence[str]] | None = field(default=None, compare=False)
    """The rows' pandas index, and the columns that only repeat its levels."""
    corrected: int = 0
    """How many answers came from `corrections`: one for each row or pair at each operator."""

    @property
    def complete(self) -> bool:
        """Whether the run was not stopped, and every row that matters was answered."""
        return not self.stopped and all(failure.tolerated for failure in self.failures)

    @property
    def value(self) -> Any:
        """The answer. Raises Incomplete if the run was stopped or a row failed."""
        if not self.complete:
            raise incomplete(self, "See result.partial and result.failures.")
        return self.partial

    def to_pandas(self, output: str | None = None, *, partial: bool = False) -> Any:
        """The rows of `value` as a pandas DataFrame.

        Args:
            output: the name of one of a program's several outputs.
            partial: convert the answered rows of an incomplete run, in place of raising Incomplete.

        >>> rlmc.run(lambda P: P.rows(), [{"n": 1}]).to_pandas().to_dict("list")
        {'n': [1]}
        """
        frame = conversions.to_pandas(*self._table(output, partial))
        return conversions.indexed(frame, *self._index) if self._index else frame

    def to_polars(self, output: str | None = None, *, partial: bool = False) -> Any:
        """The rows of `value` as a Polars DataFrame. The arguments are those of `to_pandas`.

        >>> rlmc.run(lambda P: P.rows(), [{"n": 1}]).to_polars().rows()
        [(1,)]
        """
        return conversions.to_polars(*self._table(output, partial))

    def to_pydantic(
        self, model: type[M], output: str | None = None, *, partial: bool = False
    ) -> list[M]:
        """The rows of `value`, each validated as a `model`. The rest is as for `to_pandas`.

        >>> import pydantic
        >>> class Point(pydantic.BaseModel):
        ...     x: int
        >>> rlmc.run(lambda P: P.rows(), [{"x": 1}]).to_pydantic(Point)
        [Point(x=1)]
        """
        return conversions.to_pydantic(self._table(output, partial)[0], model)

    def _table(self, output: str | None, partial: bool) -> tuple[list[Row], Schema]:
        if not (self.complete or partial):
            raise incomplete(self, "Pass partial=True for the rows that were answered.")
        return conversions.rows_of(self.partial, output), self._schemas.get(output or "", {})

    def write(
        self,
        to: str | os.PathLike[str],
        *,
        table: str | None = None,
        key: str | Sequence[str] | None = None,
        if_exists: Literal["fail", "append", "replace"] | None = None,
        partial: bool = False,
        output: str | None = None,
    ) -> None:
        """Write the rows to a file, or to a database's table, whole or not at all.

        Args:
            to: a file, whose suffix chooses the format, or a database's URL or file.
            table: the table, which is created if it is new.
            key: one column or several. Rows with a known key are updated, and the rest are added.
            if_exists: what to do if the table exists. With no key, the default is to fail.
            partial: write the rows of an incomplete result, and do not raise Incomplete.
            output: one of a program's several.

        >>> result = rlmc.run(lambda P: P.rows(), [{"id": 1, "team": "billing"}])
        >>> result.write("teams.csv")
        >>> result.write("shop.db", table="teams", key="id")
        >>> rlmc.run(lambda P: P.rows(), rlmc.load("shop.db", table="teams")).value
        [{'id': 1, 'team': 'billing'}]
        """
        if not (self.complete or partial):
            raise incomplete(
                self, "Nothing was written. partial=True writes the rows that are done."
            )
        rows = conversions.rows_of(self.partial, output)
        writing.write(rows, self._schemas.get(output or "", {}), to, table, key, if_exists)

    _repr_html_ = as_html

    def __repr__(self) -> str:
        shown = f"{self.partial!r:.500}" if self.complete else f"incomplete: {shortfall(self)}"
        return f"<Result {shown} ({self.usage})>"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run. `result` holds what had been answered.

    >>> try:
    ...     result = rlmc.run(lambda P: P.lines().count(), "a")
    ... except rlmc.Interrupted as interrupted:
    ...     result = interrupted.result
    >>> result.partial
    1
    """

    def __init__(self, result: Result) -> None:
        super().__init__("the partial result is in this exception's `result`")
        self.result = result


def incomplete(result: Result, more: str) -> Incomplete:
    """`more` says where to learn the rest."""
    cause = f" {result.notes[-1]}" if result.stopped == "provider" and result.notes else ""
    first = next((failure for failure in result.failures if not failure.tolerated), None)
    cause += f" The first: {first.error}" if first else ""
    return Incomplete(
        f"The result is incomplete: {shortfall(result)}.{cause}\n{more}{remedy(result)}"
    )


def caveats(result: Result, subject: str) -> Iterator[str]:
    """What to tell someone who is given the rows and not the result."""
    yield from (f"Approximate: {each['message']}" for each in result.approximations)
    for done, tolerated in ("left out", False), ("gave None for", True):
        if failures := [failure for failure in result.failures if failure.tolerated == tolerated]:
            rows = counted(len(failures), "row")
            yield f"{subject} {done} {rows} that failed. The first: {failures[0].error}"


def shortfall(result: Result) -> str:
    parts = [f"it was stopped by {_STOPS[result.stopped]}"] if result.stopped else []
    parts += [f"{counted(len(result.failures), 'row')} failed"] if result.failures else []
    return ", and ".join(parts)


def remedy(result: Result) -> str:
    if result.stopped in ("iterations", "subcalls"):
        return f" Raise it with --max-{result.stopped} or max_{result.stopped}=."
    # A rerun saves nothing on a root model's turns, which are not cached, or with no model at all.
    resumes = "turns" not in result.details and (result.stopped or result.usage.calls)
    return " A rerun pays only for what is missing." if resumes else ""


def as_json(result: Result) -> dict[str, Any]:
    """What `--json` prints. Rows may still hold dates and models."""
    return {
        "complete": result.complete,
        "value": result.partial if result.complete else None,
        "partial": None if result.complete else result.partial,
        "stopped": result.stopped,
        "failures": [
            {"row": f.row, "operator": f.operator, "error": f.error} for f in result.failures
        ],
        "usage": asdict(result.usage),
        "approximations": list(result.approximations),
        "corrected": result.corrected,
        "notes": list(result.notes),
        **result.details,
    }
