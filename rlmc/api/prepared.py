"""A query that is checked, planned and ready to run. The API and the command line share this."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping

from rlmc.api.explanation import actuals
from rlmc.api.result import Result
from rlmc.api.waiting import wait
from rlmc.ir.nodes import Outputs
from rlmc.ir.rows import Row, Schema
from rlmc.models.usage import Usage
from rlmc.phrases import counted, dollars
from rlmc.planner.estimates import Estimator
from rlmc.planner.forecasts import trial
from rlmc.planner.pricing import Cost
from rlmc.runtime.accounts import CAPS
from rlmc.runtime.admission import admit, estimator, misfits
from rlmc.runtime.batches.plans import first_wave, run_name
from rlmc.runtime.executor import Sink as Sink
from rlmc.runtime.executor import execute
from rlmc.runtime.ledger import Stop
from rlmc.runtime.run import Run
from rlmc.runtime.session import Session
from rlmc.sources.source import Source


class PreparedQuery:
    """Making one checks and plans the query. That reads the input, so keep it off the loop."""

    def __init__(self, outputs: Outputs, sources: Mapping[str, Source], session: Session) -> None:
        self.session = session
        sources = session.cluster.sources(sources) if session.cluster else sources
        with session.reading():
            self.plan = session.plan(outputs, sources)
            self.estimator: Estimator = estimator(self.plan, session)
            self.cost: Cost = self.estimator.total(self.plan.dag)
            if session.ledger.passed_by(self.cost.likely):  # a warning will quote it
                self.estimator = estimator(self.plan, session, thorough=True)
                self.cost = self.estimator.total(self.plan.dag)
        self.run, self._outputs = Run(self.plan, session), self.plan.dag.outputs
        self.is_single = list(self._outputs) == [""]
        """Whether the program returns one query, and not a dict of them."""
        if rows := session.sampling.sample:
            self.run.approximations.append(trial(rows, self.plan.dag))

    @property
    def schemas(self) -> dict[str, Schema]:
        """The columns of each output."""
        return {name: self.plan.catalog.columns(root) for name, root in self._outputs.items()}

    @property
    def asks_model(self) -> bool:
        return bool(self.plan.semantic)

    @property
    def counts_rows(self) -> bool:
        """Whether `progress` is in rows and pairs alone. Other operators count their steps."""
        tasks = [node.task for node in self.plan.semantic]
        return bool(tasks) and all(task.kind not in ("reduce", "rank", "cluster") for task in tasks)

    def rows_given(self, output: str) -> int:
        return self.run.stats[self._outputs[output]].rows

    def pace_by_reader(self) -> None:
        self.run.pace_by_reader()

    def admit(self) -> None:
        for misfit in misfits(self.plan, self.estimator) if self.cost.likely.calls else ():
            self.session.gateway.note(misfit)
        if warning := admit(self.plan, self.session, self.estimator):
            self.session.gateway.note(warning)
            self.run.ration(first_wave(self.plan, self.session, self.estimator))

    def wait(self, sink: Sink | None = None, tick: Callable[[], None] | None = None) -> Result:
        """Execute it from a plain thread. Raises Interrupted on Ctrl-C."""
        return wait(self.session, lambda: self.execute(sink), tick)

    def progress(self) -> tuple[int, int]:
        """How many rows and pairs have been dealt with, and how many there are likely to be."""
        stats = [self.run.stats[node] for node in self.plan.semantic]
        done = sum(each.cached + each.duplicates + each.settled + each.corrected for each in stats)
        return done, max(1, round(self.cost.asked), sum(each.asked for each in stats))

    def status(self) -> str:
        (done, total), spent = self.progress(), self.session.ledger.spent
        line = f"{done:,}/{total:,} rows  {counted(spent.calls, 'request')}  {dollars(spent.usd)}"
        return f"{line}  {self.session.batches.status()}".rstrip() if self.session.batches else line

    async def execute(self, sink: Sink | None = None) -> Result:
        """Rows go to `sink` if there is one, and else into the result."""
        tables: dict[str, list[Row]] = {name: [] for name in self._outputs}

        async def keep(name: str, rows: list[Row]) -> None:
            tables[name] += rows

        with contextlib.suppress(Stop):  # the executor reports it
            for task in (task for node in self.plan.semantic for task in node.tasks):
                await self.session.prepare(self.session.endpoint(task.model))
                if task.cascade and task.cascade.cheap:
                    await self.session.prepare(self.session.endpoint(task.cascade.cheap))
            if batches := self.session.batches:
                name = await asyncio.to_thread(run_name, self.plan, self.session, self.estimator)
                await batches.begin(name)
                self.session.cache.catch_up()
        watched = self.session.journal.watching(self.run, sink or keep)
        gaps, gateway = await execute(self.run, watched), self.session.gateway
        if self.session.batches:
            self.session.batches.note_jobs_left()
        if gaps.stopped in CAPS:
            advice = self.session.ledger.how_to_raise(gaps.stopped)
            gateway.note(f"The budget ran out. To finish, {advice}")
        for note in self.session.corrections.notes(unused=not self.run.observer):
            gateway.note(note)
        values = {name: root.result_of(tables[name]) for name, root in self._outputs.items()}
        return Result(
            None if sink else values[""] if self.is_single else values,
            gaps.stopped,
            gaps.failures,
            sum((stats.usage for stats in self.run.stats.values()), Usage()),
            self.run.approximations,
            list(gateway.notes),
            actuals(self.run),
            corrected=sum(stats.corrected for stats in self.run.stats.values()),
            _schemas=self.schemas,
        )
