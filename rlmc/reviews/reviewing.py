"""`rlmc.review`: run a program on a sample, and lay its answers out for a person to correct."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

from rlmc.api import notebook
from rlmc.api.building import build, title_of
from rlmc.api.data import unbound
from rlmc.api.prepared import PreparedQuery
from rlmc.api.result import Result
from rlmc.api.running import Params, ProgramLike
from rlmc.errors import Refused
from rlmc.inputs import bind
from rlmc.ir.rows import Row
from rlmc.labels.targets import Target, targets_of
from rlmc.lang.arguments import count_of
from rlmc.notices import notes_to
from rlmc.planner.estimates import Estimator
from rlmc.planner.rules import RULES
from rlmc.reviews.answers import AnswerLog
from rlmc.reviews.sample import ROW, sampled, unnumbered
from rlmc.reviews.sheet import SheetFile
from rlmc.runtime.options import Options, lists_options
from rlmc.runtime.session import Session

ROWS = 50
MOST_ROWS = 100_000


@lists_options("review")
def review(
    program: ProgramLike,
    P: Any,
    *,
    rows: int = ROWS,
    out: str | os.PathLike[str] | None = None,
    params: Params = None,
    **options: Unpack[Options],
) -> Result:
    """Answer a random sample of the rows, as a table for a person to correct.

    The result's value is that table: what each map, filter and join read, and what it answered.
    Once corrected, it serves `evaluate`, `tune` and the option `corrections`.

    Args:
        program: a function from `P` to a query, or to a dict of queries.
        P: the input, as for `run`.
        rows: the size of the sample, which is all that is paid for. `seed` decides which rows.
        out: a file for the table, such as "review.xlsx". An edited one is never replaced.
        params: values for the program's parameters.

    >>> birds = lambda P: P.lines().filter_llm("A bird? {text}").count()
    >>> model = fake_model({"bird": True})
    >>> sheet = rlmc.review(birds, ["owl", "bat"], rows=2, model=model).value
    >>> sheet
    [{'text': 'owl', 'keep': True}, {'text': 'bat', 'keep': True}]
    >>> sheet[1]["keep"] = False
    >>> rlmc.run(birds, ["owl", "bat", "wren"], model=model, corrections=sheet).value
    2
    """
    work = Review(program, P, rows, out, params, options)
    with notebook.progress(work.prepared) as update:
        return work.finish(work.prepared.wait(work.discard, update))


class Review:
    """Making one refuses all that can be refused. Then execute `prepared`, and call `finish`."""

    def __init__(
        self,
        program: ProgramLike,
        P: Any,
        rows: int,
        out: str | os.PathLike[str] | None,
        params: Params,
        options: Mapping[str, Any],
    ) -> None:
        if (rows := count_of("rows", rows)) > MOST_ROWS:
            raise Refused(f"A sheet for a person to check has at most {MOST_ROWS:,} rows.")
        session, self._rows = Session("review", **options), rows
        self.labels: dict[str, Target] = {}
        """The target of each column that holds answers, once it is finished."""
        self._file = None if out is None else SheetFile(out, session.folder)
        outputs, sources = unbound(build(program, params), bind(P))
        with session.reading():
            plan = session.plan(outputs, sources)
            session.corrections.read(plan)
            sample = sampled(plan, Estimator(plan.catalog, session.form), rows)
        self._targets = targets_of(plan.written.outputs)
        # The plan above is already optimized.
        session.disabled = set(RULES)
        operators = {node.task.name: unnumbered(node, plan.catalog) for node in sample.reviewed}
        self.prepared = PreparedQuery(operators, sources, session)
        self.prepared.run.observer = self._answers = AnswerLog(sample, self.prepared.plan.catalog)
        session.journal.kind = "review"
        session.journal.title = title_of(program)
        self.prepared.admit()

    async def discard(self, name: str, rows: list[Row]) -> None:
        """A sink. The sheet is made of what was asked, so that it has the dropped rows too."""

    def finish(self, result: Result) -> Result:
        """A sample that was cut short is not a random one, so it is not written."""
        seed = self.prepared.session.sampling.seed
        table, columns, self.labels = self._answers.table(self._targets, self._rows, seed)
        with notes_to([]) as notes:
            if self._file and not result.stopped:
                self._file.write(table, columns, self.labels)
                written = {"file": str(self._file.path), "rows": len(table)}
                result = replace(result, details={"out": [written]})
        failures = [
            replace(each, row={k: v for k, v in each.row.items() if not k.endswith(ROW)})
            for each in result.failures
        ]
        return replace(
            result,
            partial=table,
            failures=failures,
            notes=[*result.notes, *notes],
            _schemas={"": dict.fromkeys(columns, Any)},
        )
