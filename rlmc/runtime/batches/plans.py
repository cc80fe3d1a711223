"""What a plan has to do with batches: whether it can use them, their saving, and its name."""

import hashlib
import json
from collections.abc import Iterator

from rlmc.errors import Refused
from rlmc.ir import nodes
from rlmc.ir.tasks import as_asked
from rlmc.models.batches import batch_api, batch_price
from rlmc.models.endpoint import Endpoint
from rlmc.phrases import dollars
from rlmc.planner.estimates import Estimator
from rlmc.planner.plan import Plan
from rlmc.runtime.accounts import UNITS
from rlmc.runtime.session import Session

_ROWS_NAMED = 5
_WORTH_OFFERING = 0.001  # dollars


def check_models(plan: Plan, session: Session) -> None:
    if session.batches and (endpoint := next(_without_api(plan, session), None)):
        raise Refused(
            f"{endpoint.name} has no batch API that rlmc can use. OpenAI, Anthropic, Gemini and "
            "some OpenAI-compatible servers (--api-base) do. Choose one, or run without --batch."
        )


def batch_offer(plan: Plan, session: Session, estimates: Estimator) -> str:
    """A sentence on what batches would save, if the plan could use them."""
    usd = estimates.total(plan.dag).likely.usd
    if session.batches or not (usd and session.folder) or any(_without_api(plan, session)):
        return ""
    saved, proviso = 0.0, ""
    for node in plan.semantic:
        endpoint, cost = session.endpoint(node.task.model), estimates.cost(node, plan.dag).likely
        tokens = cost.input_tokens // max(1, cost.calls), cost.output_tokens // max(1, cost.calls)
        if (usual := endpoint.usage(*tokens).usd) and (price := batch_price(endpoint)):
            saved += cost.usd * (1 - price.cost(*tokens) / usual)
        if (api := batch_api(endpoint)) and api.provider.route.is_compatible:
            proviso = ", if the server has a batch API"
    if saved < _WORTH_OFFERING:
        return ""
    return (
        f"With --batch (in Python, batch=True) it would cost about {dollars(usd - saved)} in place "
        f"of {dollars(usd)}{proviso}. Each step can then take a day."
    )


def first_wave(plan: Plan, session: Session, estimates: Estimator) -> int:
    """For a plan that passes its cap. Waves are rounds, so the first is half of what will fit."""
    if not session.batches:
        return 0
    likely = estimates.total(plan.dag).likely
    needs = {unit: need for unit in UNITS if (need := getattr(likely, unit))}
    share = min(session.ledger.left(unit) / need for unit, need in needs.items())
    return int(share / 2 * max(estimates.profile(n.children[0]).rows for n in plan.semantic))


def run_name(plan: Plan, session: Session, estimates: Estimator) -> str:
    """The same whenever a command is repeated: a hash of its tasks and its inputs' first rows."""
    tasks = [session.form(as_asked([t])).digest for node in plan.semantic for t in node.tasks]
    needed = plan.catalog.needed(plan.dag)
    rows = [
        json.dumps([row.get(column) for column in sorted(needed[node])], default=str)
        for node in plan.dag.find_all(nodes.Scan)
        for row in estimates.profile(node).sample[:_ROWS_NAMED]
    ]
    return hashlib.sha256(json.dumps([sorted(tasks), sorted(rows)]).encode()).hexdigest()[:24]


def _without_api(plan: Plan, session: Session) -> Iterator[Endpoint]:
    """An embedded cheap model is free, so it needs none."""
    for task in (task for node in plan.semantic for task in node.tasks):
        endpoints = [session.endpoint(task.model)]
        if task.cascade and task.cascade.cheap:
            cheap = session.endpoint(task.cascade.cheap)
            endpoints += [] if cheap.embedded else [cheap]
        yield from (endpoint for endpoint in endpoints if not batch_api(endpoint))
