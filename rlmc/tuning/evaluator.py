"""What tuning and evaluation share: a program, its labelled rows, its models and one budget."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from rlmc.api.building import build, title_of
from rlmc.errors import Refused
from rlmc.ir.nodes import Node, Outputs, Semantic, transform
from rlmc.ir.tasks import Task, as_asked
from rlmc.models.endpoint import Endpoint
from rlmc.models.usage import Usage
from rlmc.notices import notes_to
from rlmc.recording.recorder import one_record
from rlmc.runtime import loop
from rlmc.runtime.accounts import DEFAULT_USD, Allowance
from rlmc.runtime.budget import charged_to
from rlmc.runtime.ledger import Stop
from rlmc.runtime.options import Options
from rlmc.runtime.session import Session
from rlmc.tuning.answering import CutShort, Predictions, predict
from rlmc.tuning.labelled import Columns, LabelledRow, read_labelled
from rlmc.tuning.metrics import Metric, MetricScorer
from rlmc.tuning.program import Program
from rlmc.tuning.stages import chains, tasks_in


class Evaluator:
    """Runs versions of a program on labelled rows. Making one checks them and spends nothing."""

    def __init__(
        self,
        command: str,
        program: Any,
        table: Any,
        columns: Columns,
        metric: Metric,
        params: Mapping[str, Any] | None,
        options: Options,
    ) -> None:
        if hasattr(program, "predictors") and not isinstance(program, Program):
            raise Refused(
                f"{type(program).__name__} is no @rlmc.program. Give it to dspy.Evaluate or to a "
                "DSPy optimizer, inside `with budget:`."
            )
        self.program = program if isinstance(program, Program) else Program(program)
        self.session, self._params = Session(command, **options), params
        self._command = command
        # Fixed now, because an optimizer puts its own model into DSPy's settings.
        self._options: Options = {**options, "model": self.session.model}
        self._meter = Allowance(usd=DEFAULT_USD if self.session.ledger.is_default else None)
        outputs = _changed(build(self.program, params))
        with notes_to([]) as self.notes:
            self.labelled = read_labelled(outputs, table, columns)
        self.scorer = MetricScorer(self.labelled.targets, metric)
        self.tasks = tasks_in(chains(outputs, self.labelled, self.session.form))
        """An operator that feeds two others may be among these twice."""
        self.by_name = {task.name: task for task in self.tasks}
        for task in self.tasks:
            self.session.form(as_asked([task]))
        if not self.session.model and any(not task.model for task in self.tasks):
            self._options["model"] = self.session.endpoint().model

    @property
    def spent(self) -> Usage:
        return self._meter.spent

    def endpoints(self, model: Any = None) -> list[Endpoint]:
        return [self.session.endpoint(task.model or model) for task in self.tasks]

    @contextmanager
    def recorded(self) -> Iterator[dict[str, Any]]:
        """All the runs in the block share one record, and one default cap. Yields the record's
        details."""
        with ExitStack() as blocks:
            for budget in filter(None, [self._options.get("budget"), self._meter]):
                blocks.enter_context(charged_to(budget))
            title = title_of(self.program)
            yield blocks.enter_context(one_record(self._command, title, self._options))

    def prepare(self, endpoints: Sequence[Endpoint]) -> None:
        """Refuse a model with no key or no price before another is paid. Raises CutShort."""
        session = self.new_session()

        async def prepare() -> None:
            async with session:
                for endpoint in endpoints:
                    await session.prepare(session.endpoint(endpoint.model))

        try:
            loop.start(prepare()).result()
        except Stop as stop:
            raise CutShort(stop.reason) from None

    def new_session(self, model: Any = None) -> Session:
        model = self.session.endpoint(model).model if model else self._options["model"]
        return Session(**{**self._options, "model": model})

    def predict(
        self,
        program: Program,
        cases: Sequence[LabelledRow],
        change: Callable[[Task], Task] = lambda task: task,
        model: Any = None,
    ) -> Predictions:
        """Raises CutShort."""
        session, outputs = self.new_session(model), _changed(build(program, self._params), change)
        return predict(chains(outputs, self.labelled, session.form), cases, session)


def _changed(outputs: Outputs, change: Callable[[Task], Task] = lambda task: task) -> Outputs:
    def changed(node: Node) -> Node:
        if not isinstance(node, Semantic):
            return node
        # A cascade approximates its main model, so the main model is scored.
        return replace(node, tasks=(change(replace(node.task, cascade=None)),))

    return transform(outputs, changed)
