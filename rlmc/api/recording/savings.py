"""Where the money did not go.

The counts are the run's own. Each item is priced as a request of its own, from a sample.
"""

from collections.abc import Callable, Sequence
from typing import Any

from rlmc.ir.tasks import Task
from rlmc.models.forms import Form, Item
from rlmc.models.forms.base import Parts
from rlmc.models.usage import Usage
from rlmc.planner.estimates import Cost, Estimator
from rlmc.planner.profiles import Profile
from rlmc.records.format import Saving
from rlmc.runtime.journal import Journal, Tally
from rlmc.runtime.run import Run

_PRICED = 16  # items for each operator of a plan that did not run


def savings(journal: Journal) -> dict[str, Saving]:
    found = dict.fromkeys(("rewrites", "duplicates", "cache", "unreached", "packing"), Saving())
    for tally in journal.tallies.values():
        for cause, saving in _of_operator(tally).items():
            found[cause] += saving
    for run, _ in journal.queries:
        if run.plan.rewrites:
            found["rewrites"] += _of_rewrites(run)
    return found


def _of_operator(tally: Tally) -> dict[str, Saving]:
    stats, price = tally.stats, _pricing(tally)
    recalled = min(tally.recalled, stats.cached)
    counts = {
        "duplicates": stats.duplicates + stats.cached - recalled,
        "cache": recalled,
        "unreached": stats.asked - stats.cached - stats.duplicates - stats.settled,
    }
    found = {cause: Saving(count, price(count)) for cause, count in counts.items()}
    return {**found, "packing": Saving(stats.settled, price(stats.settled) - stats.usage)}


def _pricing(tally: Tally) -> Callable[[int], Usage]:
    """Where the bill can say what a lone item costs, it does, so a poor guess saves nothing."""
    paid, settled = tally.stats.usage, tally.stats.settled
    if 0 < settled == paid.calls:
        return lambda count: paid * (count / settled)
    answer = paid.output_tokens / settled if settled and paid.output_tokens else None
    total = sum((_alone(form, item, answer) for form, item in tally.sample), Usage())
    return lambda count: total * (count / len(tally.sample))


def _alone(form: Form, parts: Parts, answer: float | None = None) -> Usage:
    pack = [Item(parts)]
    received = max(1, round(form.likely_output(pack) if answer is None else answer))
    return form.endpoint.usage(form.request(pack).tokens, received)


def _of_rewrites(run: Run) -> Saving:
    """A run that stopped early is credited only with the share of its plan that it reached."""
    estimator = _OneByOne(run.plan.catalog, run.session.form)
    written, planned = estimator.total(run.plan.written), estimator.total(run.plan.dag)
    asked = sum(stats.asked for stats in run.stats.values())
    share = min(1, asked / planned.asked) if planned.asked else 1
    saved = written.likely - planned.likely
    return Saving(len(run.plan.rewrites), saved * share if saved.tokens > 0 else Usage())


class _OneByOne(Estimator):
    """Prices a plan as a plain loop would run it: with no deduplication, cache or packing."""

    def _ask(
        self, task: Task, items: Sequence[Parts], scale: Profile, symmetric: bool = False
    ) -> tuple[Cost, dict[Parts, Any]]:
        form, sample = self.form(task), items[:: 1 + len(items) // _PRICED]
        total, asked = (
            sum((_alone(form, item) for item in sample), Usage()),
            len(items) * scale.likely,
        )
        cost = Cost(total * (asked / max(1, len(sample))), asked=asked)
        return cost, dict.fromkeys(items)
