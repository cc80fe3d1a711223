"""Where the money did not go.

The counts are the run's own. Each item is priced as a request of its own, from a sample.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rlmc.ir.tasks import Task
from rlmc.models.forms import Form, Item
from rlmc.models.forms.base import Parts
from rlmc.models.usage import Usage
from rlmc.planner.estimates import Cost, Estimator
from rlmc.planner.profiles import Profile
from rlmc.recording.format import CAUSES, Saving
from rlmc.runtime.journal import Journal, Tally
from rlmc.runtime.run import Run

_PRICED = 16  # items for each operator of a plan that did not run


def savings(journal: Journal) -> dict[str, Saving]:
    found = dict.fromkeys(CAUSES, Saving())
    one_by_one: dict[int, Usage] = {}
    for key, tally in journal.tallies.items():
        one_by_one[key] = tally.stats.usage
        for cause, saving in _of_operator(tally).items():
            found[cause] += saving
            one_by_one[key] += saving.usage
    for run, _ in journal.queries:
        if run.plan.rewrites:
            parts = (one_by_one.get(id(stats), Usage()) for stats in run.stats.values())
            found["rewrites"] += _of_rewrites(run, sum(parts, Usage()))
    return found


def _of_operator(tally: Tally) -> dict[str, Saving]:
    stats, answered = tally.stats, tally.stats.usage - tally.wasted
    recalled = min(sum(asked.recalled for asked in tally.tasks.values()), stats.cached)
    counts = {
        "duplicates": stats.duplicates + stats.cached - recalled,
        "cache": recalled,
        "unreached": stats.asked - stats.cached - stats.duplicates - stats.settled,
    }
    total, among = _price(tally, answered)
    return {
        **{cause: Saving(count, total * (count / among)) for cause, count in counts.items()},
        "packing": Saving(stats.settled, total * (stats.settled / among) - answered),
        "faults": Saving(tally.faults, tally.wasted * -1),
    }


def _price(tally: Tally, paid: Usage) -> tuple[Usage, int]:
    """The cost of so many lone items. Where the bill can tell, a poor guess must save nothing."""
    settled = tally.stats.settled
    is_embedded = all(asked.form.endpoint.embedded for asked in tally.tasks.values())
    if settled and paid.calls and (is_embedded or paid.calls == settled):  # nothing was packed
        return replace(paid, calls=settled), settled
    answer = paid.output_tokens / settled if settled and paid.output_tokens else None
    total = Usage()
    for asked in tally.tasks.values():
        sampled = sum((_alone(asked.form, item, answer) for item in asked.sample), Usage())
        total += sampled * (asked.count / len(asked.sample))
    return total, sum(asked.count for asked in tally.tasks.values())


def _alone(form: Form, parts: Parts, answer: float | None = None) -> Usage:
    pack = [Item(parts)]
    received = max(1, round(form.likely_output(pack) if answer is None else answer))
    return form.endpoint.usage(form.request(pack).tokens, received)


def _of_rewrites(run: Run, one_by_one: Usage) -> Saving:
    """If the plan that ran came to less than its estimate, the saving shrinks in proportion."""
    estimator = _OneByOne(run.plan.catalog, run.session.form)
    dags = run.plan.written, run.plan.rewrites[-1].after  # what an estimate saves is no rewrite's
    written, planned = (estimator.total(dag).likely for dag in dags)

    def saved(unit: str) -> float:
        before, after, seen = (getattr(usage, unit) for usage in (written, planned, one_by_one))
        return float(max(0, before - after) * (min(1, seen / after) if after else 1))

    calls, sent, received = (round(saved(u)) for u in ("calls", "input_tokens", "output_tokens"))
    return Saving(len(run.plan.rewrites), Usage(calls, sent, received, saved("usd")))


class _OneByOne(Estimator):
    """Prices a plan as a plain loop would run it: with no deduplication, cache or packing."""

    def _ask(
        self, task: Task, items: Sequence[Parts], scale: Profile, symmetric: bool = False
    ) -> tuple[Cost, dict[Parts, Any]]:
        form, sample = self.form(task), items[:: 1 + len(items) // _PRICED]
        total = sum((_alone(form, item) for item in sample), Usage())
        asked = len(items) * scale.likely
        return Cost(total * (asked / max(1, len(sample))), asked=asked), dict.fromkeys(items)
