"""The models, ledger, cache and gateway that all the queries of one run share."""

import asyncio
import json
import math
import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

from rlmc.errors import Refused, unknown
from rlmc.home import cache_folder
from rlmc.ir.nodes import Outputs
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.labels.corrections import Corrections
from rlmc.models.endpoint import Endpoint, connect
from rlmc.models.forms import Form, form_for
from rlmc.models.forms.base import Parts
from rlmc.models.model import EMBEDDED, Model
from rlmc.notices import notes_to
from rlmc.planner.pack_sizes import PackFinding, is_checked
from rlmc.planner.plan import Plan, make_plan
from rlmc.planner.sampling import Sampling
from rlmc.runtime.accounts import DEFAULT_USD, Allowance, with_default
from rlmc.runtime.batches.gateway import BatchGateway
from rlmc.runtime.batches.lane import BatchLane
from rlmc.runtime.cache import Cache
from rlmc.runtime.cluster import Cluster
from rlmc.runtime.gateway import Gateway
from rlmc.runtime.lanes.answers import Answers
from rlmc.runtime.lanes.auto_pack import AutoPackLane, CheckState
from rlmc.runtime.lanes.findings import findings_of
from rlmc.runtime.lanes.lane import Lane, LaneContext
from rlmc.runtime.lanes.voting import VotingLane
from rlmc.runtime.ledger import Ledger
from rlmc.runtime.options import checked
from rlmc.runtime.outcomes import Question, Unanswered
from rlmc.runtime.scopes import covered_by, surrounding_budgets
from rlmc.runtime.stats import Stats
from rlmc.runtime.supervisor import GRACE_SECONDS
from rlmc.sources.ocr_cache import OcrCache
from rlmc.sources.source import Source


class Session:
    """Make it in the caller's thread, whose settings it reads. Enter it on the event loop."""

    def __init__(self, command: str = "run", /, **given: Any) -> None:
        self.options = options = checked(given, command)
        """Every option by name, with its default if it was not given."""
        self.budgets = with_default([*surrounding_budgets(), *filter(None, [options["budget"]])])
        self.nested = Allowance()
        """Counts what the user's functions spend during the run, in runs or calls of their own."""
        cache, record, disabled = options["cache"], options["record"], options["disable"] or ()
        self.folder = None if cache is False else cache_folder(None if cache is True else cache)
        self.ocr_cache = OcrCache(cache)
        self.batches = BatchGateway(self.budgets, self.folder) if options["batch"] else None
        self.gateway = self.batches or Gateway(Ledger(self.budgets), options["concurrency"])
        self.ledger, self.journal = self.gateway.ledger, self.gateway.journal
        if record is not None or cache is False:
            self.journal.wanted = bool(record) and cache is not False
        self._auto_pack = options["pack"] == "auto"
        self.pack: int | None = None if self._auto_pack else options["pack"]
        self.disabled = {disabled} if isinstance(disabled, str) else set(disabled)
        chance = {name: options[name] for name in ("within", "confidence", "sample", "seed")}
        self.sampling = Sampling(**chance, left=self.ledger.left, accuracy=options["accuracy"])
        configured = sys.modules["dspy"].settings.lm if "dspy" in sys.modules else None
        self.model = options["model"] or configured or os.environ.get("RLMC_MODEL")
        cluster = options["cluster"]
        self.cluster = None if cluster is None else Cluster(cluster, self.gateway.note)
        self.corrections = Corrections(options["corrections"])
        self._aliases = options["models"] or {}
        self._endpoints: list[tuple[Any, Endpoint]] = []
        self._prepared: set[Endpoint] = set()
        self._questions: dict[str, dict[bytes, Question]] = defaultdict(dict)
        self._check_states: dict[str, CheckState] = defaultdict(lambda: CheckState(self.cache))
        self._closing = AsyncExitStack()

    async def __aenter__(self) -> Self:
        if self.cluster:
            await self._closing.enter_async_context(self.cluster)
        self._closing.enter_context(covered_by([*self.budgets, self.nested]))
        for account in self.ledger.accounts:
            self._closing.enter_context(account.clock)
        if (seconds := self.ledger.left("seconds")) <= 0:
            self.gateway.halt("seconds")
        elif seconds < math.inf:
            timer = asyncio.get_running_loop().call_later(seconds, self.gateway.halt, "seconds")
            self._closing.callback(timer.cancel)
        return self

    async def __aexit__(self, error: object, *_: object) -> None:
        async with self._closing:
            if self.batches:
                is_over = not (error or self.gateway.halted)
                self._closing.push_async_callback(self.batches.end, is_over)
            self.interrupt()
            await self.gateway.drain()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Inputs that are read in the block use this run's cache, and add to its notes."""
        with notes_to(self.gateway.notes), self.ocr_cache.in_use():
            yield

    def interrupt(self) -> None:
        self.gateway.halt("interrupt", GRACE_SECONDS)

    @cached_property
    def cache(self) -> Cache:
        cache = Cache(self.folder, self.gateway.note)
        self._closing.callback(cache.close)
        return cache

    def endpoint(self, model: Any = None) -> Endpoint:
        """For a model, an alias, or with None the session's own model."""
        if isinstance(model, str) and (model in self._aliases or model.isidentifier()):
            if model not in self._aliases:
                raise Refused(
                    f"{unknown('model name', model, self._aliases)} Bind it with "
                    f'--model {model}=NAME, or models={{"{model}": ...}}.'
                )
            model = self._aliases[model]
        if not (model := model or self.model):
            model = EMBEDDED
            self.gateway.note(f"No model was named, so the small embedded one answers: {model}.")
        for known, endpoint in self._endpoints:
            if known == model:
                return endpoint
        endpoint = connect(model if isinstance(model, Model) else Model(model))
        is_batched = self.batches and self.batches.adopt(endpoint)
        if self.cluster and not is_batched:
            self.cluster.adopt(endpoint)
        self._endpoints.append((model, endpoint))
        return endpoint

    async def prepare(self, endpoint: Endpoint) -> None:
        """Refuse a model that cannot work under this budget, or at all. Raises Stop if halted."""
        if endpoint in self._prepared:
            return
        capped = {unit for budget in self.budgets for unit in budget._caps}
        if not endpoint.price and "usd" in capped:
            raise Refused(
                f"No price is known for {endpoint.name}, so a cap in dollars cannot be kept. Give "
                "--price IN,OUT or rlmc.Model(..., price=(IN, OUT)), or cap calls or tokens."
            )
        self._closing.push_async_callback(endpoint.engine.close)
        async with self.gateway.until_halted():
            await endpoint.engine.prepare()
        self._prepared.add(endpoint)
        if not endpoint.price and self.ledger.is_default:
            self.gateway.note(
                f"No price is known for {endpoint.name}, so its dollars are neither counted nor "
                "capped, unless it states its charges. Give a price, or cap calls or tokens."
            )
        is_paid = endpoint.usage(1, 1).usd > 0
        if is_paid and capped == {"seconds"} and self.ledger.left("usd") == math.inf:
            self.gateway.note(
                f"Only time is capped, which lifts the default cap of ${DEFAULT_USD:g}. To cap "
                "dollars too, give --max-usd or Budget(usd=...)."
            )

    def plan(self, outputs: Outputs, sources: Mapping[str, Source]) -> Plan:
        return make_plan(outputs, sources, self.form, self.disabled, self.sampling)

    def form(self, task: Task) -> Form:
        auto = self._auto_pack and not task.pack if task.auto_pack is None else task.auto_pack
        task = replace(task, pack=task.pack or self.pack, auto_pack=auto and not task.is_derived)
        return form_for(task, self.endpoint(task.model))

    def lane(self, task: Task, stats: Stats, depth: int = 0, symmetric: bool = False) -> Lane:
        form = self.form(task)
        inner = partial(self.lane, stats=stats, depth=depth, symmetric=symmetric)
        context = LaneContext(form, self.gateway, stats, depth, symmetric, self.sampling, inner)
        if is_checked(form):
            return AutoPackLane(context, self._check_states[form.digest])
        if task.votes:
            return VotingLane(context)
        return (BatchLane if self.batches else Lane)(context, self._answers(form))

    def findings(self, form: Form) -> list[PackFinding]:
        """What `pack="auto"` has found for the form's task, in any run."""
        return findings_of(self.cache, form)

    def recall(
        self, form: Form, items: Sequence[Parts], symmetric: bool = False
    ) -> list[Row | None]:
        """What the cache already has."""
        return self._answers(form).recall(items, symmetric)

    def forget_outages(self) -> None:
        """Rows that failed through no fault of their own may be asked again."""
        for questions in self._questions.values():
            for key, question in list(questions.items()):
                if isinstance(question.outcome, Unanswered) and question.outcome.cause == "lost":
                    del questions[key]

    def _answers(self, form: Form) -> Answers:
        # Types with the same schema share the cache, but each makes objects of its own class.
        types = json.dumps([repr(output.type) for output in form.task.outputs])
        return Answers(form, self.cache, self._questions[form.digest + types])
