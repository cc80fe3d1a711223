"""What rewrites, deduplication, the cache and packing each saved.

The counts are the run's own. Each item is priced as a request of its own, from a sample.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rlmc.ir.tasks import Task
from rlmc.models.forms import Form, Item
from rlmc.models.forms.base import Parts
from rlmc.models.usage import Usage
from rlmc.planner.estimates import Estimator
from rlmc.planner.pricing import Cost
from rlmc.planner.profiles import Profile
from rlmc.recording.format import CAUSES, Saving
from rlmc.runtime.journal import Journal, OperatorLog
from rlmc.runtime.run import Run

_PRICED = 16  # items for each operator of a plan that did not run


def savings(journal: Journal) -> dict[str, Saving]:
    found = dict.fromkeys(CAUSES, Saving())
    one_by_one: dict[int, Usage] = {}
    for key, log in journal.operators.items():
        one_by_one[key] = log.stats.usage
        for cause, saving in _of_operator(log).items():
            found[cause] += saving
            one_by_one[key] += saving.usage
    for run, _ in journal.queries:
        if run.plan.rewrites:
            parts = (one_by_one.get(id(stats), Usage()) for stats in run.stats.values())
            found["rewrites"] += _of_rewrites(run, sum(parts, Usage()))
    return found


def _of_operator(log: OperatorLog) -> dict[str, Saving]:
    stats, answered = log.stats, log.stats.usage - log.wasted
    recalled = min(sum(task.recalled for task in log.tasks.values()), stats.cached)
    counts = {
        "duplicates": stats.duplicates + stats.cached - recalled,
        "cache": recalled,
        "unreached": stats.asked - stats.cached - stats.duplicates - stats.settled,
    }
    total, among = _price(log, answered)
    return {
        **{cause: Saving(count, total * (count / among)) for cause, count in counts.items()},
        "packing": Saving(stats.settled, total * (stats.settled / among) - answered),
        "faults": Saving(log.faults, log.wasted * -1),
    }


def _price(log: OperatorLog, paid: Usage) -> tuple[Usage, int]:
    """A cost of items sent one by one, and their number. If none was packed, it is the bill."""
    settled = log.stats.settled
    is_embedded = all(task.form.endpoint.embedded for task in log.tasks.values())
    if settled and paid.calls and (is_embedded or paid.calls == settled):
        return replace(paid, calls=settled), settled
    answer = paid.output_tokens / settled if settled and paid.output_tokens else None
    total = Usage()
    for task in log.tasks.values():
        sampled = sum((_alone(task.form, item, answer) for item in task.sample), Usage())
        total += sampled * (task.count / len(task.sample))
    return total, sum(task.count for task in log.tasks.values())


def _alone(form: Form, parts: Parts, answer: float | None = None) -> Usage:
    pack = [Item(parts)]
    received = max(1, round(form.likely_output(pack) if answer is None else answer))
    return form.endpoint.usage(form.request(pack).tokens, received)


def _of_rewrites(run: Run, one_by_one: Usage) -> Saving:
    """If the plan that ran came to less than its estimate, the saving shrinks in proportion."""
    estimator = _OneByOne(run.plan.catalog, run.session.form)
    dags = run.plan.written, run.plan.rewrites[-1].after  # the plan before any sampling
    written, planned = (estimator.total(dag).likely for dag in dags)

    def saved(unit: str) -> float:
        before, after, seen = (getattr(usage, unit) for usage in (written, planned, one_by_one))
        return float(max(0, before - after) * (min(1, seen / after) if after else 1))

    calls, sent, received = (round(saved(u)) for u in ("calls", "input_tokens", "output_tokens"))
    return Saving(len(run.plan.rewrites), Usage(calls, sent, received, saved("usd")))


class _OneByOne(Estimator):
    """Prices a plan as a plain loop would run it: with no deduplication, cache or packing."""

    def ask(
        self, task: Task, items: Sequence[Parts], scale: Profile, symmetric: bool = False
    ) -> tuple[Cost, dict[Parts, Any]]:
        form, sample = self.form(task), items[:: 1 + len(items) // _PRICED]
        total = sum((_alone(form, item) for item in sample), Usage())
        asked = len(items) * scale.likely
        return Cost(total * (asked / max(1, len(sample))), asked=asked), dict.fromkeys(items)
