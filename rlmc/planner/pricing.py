"""What a task would cost: a sample is deduplicated, looked up and packed just as in a run."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from random import Random

from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task, for_cheap_model
from rlmc.ir.votes import Majority
from rlmc.models.forms import Form, Item
from rlmc.models.forms.base import Parts, unordered
from rlmc.models.forms.pairs import PairForm
from rlmc.models.forms.repacking import widest_pack
from rlmc.models.usage import Usage
from rlmc.planner import forecasts, pack_sizes
from rlmc.planner.profiles import PASSING, Profile

QUICK, THOROUGH = 2000, 50_000  # rows in the sample
_MANY = 10**9

Recall = Callable[[Form, Sequence[Parts]], Sequence[Row | None]]


@dataclass(frozen=True)
class Cost:
    likely: Usage = field(default_factory=Usage)
    most: Usage = field(default_factory=Usage)
    """If every row passes every model's test and every reply fills its limit, with no retries."""
    asked: float = 0
    """The rows or pairs that need an answer, from the model or the cache."""
    too_long: int = 0
    """The sampled rows or pairs that no request can hold."""
    checking: Usage = field(default_factory=Usage)
    """The part of `likely` that `pack="auto"` spends on its first rows, however few follow."""
    checked: float = 0
    """How many rows that is."""

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(*(mine + vars(other)[name] for name, mine in vars(self).items()))

    def scaled(self, share: float) -> "Cost":
        """If only a share of the rows is likely to be asked about, though all could be."""
        reached = min(1, self.asked * share / self.checked) if self.checked else 0
        checking = _times(self.checking, reached)
        likely = _times(self.likely - self.checking, share) + checking
        scaled = replace(self, likely=likely, asked=self.asked * share)
        return replace(scaled, checking=checking, checked=self.checked * reached)


def _times(usage: Usage, share: float) -> Usage:
    return replace(usage * share, calls=math.ceil(usage.calls * share))


Priced = tuple[Cost, dict[Parts, Row | None]]
"""A cost, and each distinct item's answer if the cache has it."""


class Pricer:
    def __init__(
        self, form: Callable[[Task], Form], recall: Recall | None, findings: pack_sizes.Findings
    ) -> None:
        self._form, self._findings = form, findings
        self._recall: Recall = recall or (lambda _, items: [None] * len(items))

    def ask(
        self, task: Task, items: Sequence[Parts], scale: Profile, symmetric: bool = False
    ) -> Priced:
        form = self._form(task)
        if items and pack_sizes.is_checked(form):
            return self._check(form, items, scale, symmetric)
        if task.votes:
            return self._vote(task, items, scale, symmetric)
        return self._ask(task, form, items, scale, symmetric)

    def _check(self, form: Form, items: Sequence[Parts], scale: Profile, symmetric: bool) -> Priced:
        """As `pack="auto"` would ask, if it finds no harm that is not known already."""
        task, distinct = replace(form.task, auto_pack=False), list(dict.fromkeys(items))
        check, once = pack_sizes.PackCheck(form, distinct), replace(task, votes=None)
        alone = pack_sizes.sized(once, 1)
        if finding := check.known(self._findings(form)):
            keys = [unordered(item) if symmetric else item for item in distinct]
            recalled = [] if task.votes else self._recall(self._form(alone), keys)
            lone = {item: said for item, said in zip(distinct, recalled, strict=False) if said}
            rest = [item for item in items if item not in lone]
            cost, answers = self.ask(pack_sizes.as_found(task, finding), rest, scale, symmetric)
            return replace(cost, asked=cost.asked + len(lone) * scale.likely), answers | lone
        if not check.sizes or len(distinct) * scale.most <= check.sample:
            return self.ask(task if task.votes else alone, items, scale, symmetric)
        size = min(check.sample, len(distinct) * scale.likely)
        sample = Random(0).sample(distinct, min(check.sample, len(distinct)))
        spread = Profile((), size / len(sample), check.sample / len(sample))

        def trial(rows: int) -> Cost:
            each, batches = pack_sizes.sized(once, rows), check.batches(sample, rows, 0)
            return sum((self.ask(each, batch, spread, symmetric)[0] for batch in batches), Cost())

        trials = list(map(trial, (1, check.sizes[0], check.sizes[-1], *check.sizes[1:-1])))
        checking, every = sum(trials[:3], Cost()), sum(trials, Cost())
        usual = self.ask(task, items, scale, symmetric)[0]
        rest_share = 1 if task.votes else 1 - size / max(1, len(distinct) * scale.likely)
        some = items[:: 1 + len(items) // QUICK]
        worst = self.ask(pack_sizes.sized(task, 1), some, scale.scaled(len(items) / len(some)))[0]
        likely = usual.scaled(rest_share).likely + checking.likely
        most = every.most + worst.most + (usual.most if task.shape == "pair" else Usage())
        cost = replace(usual, likely=likely, most=most, checking=checking.likely, checked=size)
        return cost, dict.fromkeys(distinct)

    def _vote(self, task: Task, items: Sequence[Parts], scale: Profile, symmetric: bool) -> Priced:
        majority, total = Majority(task), Cost()
        ballots: dict[Parts, list[Row]] = defaultdict(list)
        for vote, each in enumerate(majority.tasks):
            form, share = self._form(each), 1.0
            if task.shape == "row":
                form.rows = widest_pack(form, len(set(items)) * scale.likely)
            if vote >= majority.quorum:
                items = [item for item in ballots if not majority.is_certain(ballots[item])]
                unseen = sum(len(ballots[item]) < vote for item in items) / max(1, len(items))
                share = 1 - unseen * (1 - forecasts.DISPUTED)
            cost, answers = self._ask(each, form, items, scale, symmetric)
            total += replace(cost.scaled(share), too_long=0 if vote else cost.too_long)
            for item, answer in answers.items():
                ballots[item] += [answer] if answer else []
        return total, {
            item: majority.answer(some) if majority.is_certain(some) else None
            for item, some in ballots.items()
        }

    def _ask(
        self, task: Task, form: Form, items: Sequence[Parts], scale: Profile, symmetric: bool
    ) -> Priced:
        distinct: dict[Parts, Parts] = {}
        for item in items:
            distinct.setdefault(unordered(item) if symmetric else item, item)
        answers = dict(zip(distinct.values(), self._recall(form, list(distinct)), strict=True))
        unanswered = [Item(item) for item, answer in answers.items() if answer is None]
        missing = [item for item in unanswered if _fits(form, item)]
        cost = replace(
            price(form, missing, scale),
            asked=len(items) * scale.likely,
            too_long=len(unanswered) - len(missing),
        )
        if isinstance(form, PairForm):  # a reply is longest when every pair matches
            form.judged = form.matched = _MANY
            cost = replace(cost, most=price(form, missing, scale).most)
        sampled = None
        if task.cascade and missing:
            sampled = forecasts.cost_of_sample(self._form(task), items, cost.asked)
        if sampled is None:
            return cost, answers
        if task.cascade and not task.cascade.cheap:
            return _learned(form, missing, cost, sampled, len(distinct) * scale.likely), answers
        if isinstance(form, PairForm):  # the sample and the rest may each touch every block
            cost = replace(cost, most=cost.most * 2)
        scoring = self.ask(for_cheap_model(task), items, scale, symmetric)[0]
        return scoring + cost.scaled(sampled + (1 - sampled) * PASSING), answers


def _learned(form: Form, items: Sequence[Item], exact: Cost, sampled: float, size: float) -> Cost:
    """At worst every row is sent, and each round leaves a pack unfilled, or touches every block."""
    from rlmc.statistics.sequential import MOST_LOOKS
    from rlmc.statistics.thresholds import MOST_ROUNDS

    if (share := forecasts.share_unlearnt(sampled, size)) == 1:
        return exact
    rounds = MOST_ROUNDS + MOST_LOOKS
    again = exact if isinstance(form, PairForm) else price(form, items[:1], Profile((), 1, 1))
    alone = price(form, items[:1], Profile((), exact.asked, exact.asked)).most
    most = min(exact.most + again.most * rounds, exact.most + alone, key=lambda usage: usage.calls)
    return replace(exact.scaled(share), most=most)


def _fits(form: Form, item: Item) -> bool:
    """A reduce divides its own rows. Bytes bound tokens, so most rows need no counting."""
    context = form.endpoint.context
    if form.task.shape == "group" or 4 * sum(map(len, item.parts)) < context / 2:
        return True
    request = form.request([item])
    return request.tokens <= context * max(1, len(request.prompts))


def price(form: Form, items: Sequence[Item], scale: Profile) -> Cost:
    likely = most = Usage()
    for pack in form.packs(items):
        request = form.request(pack)
        likely += form.endpoint.likely(
            request,
            min(round(form.likely_output(pack)), request.limit * max(1, len(request.prompts))),
        )
        dearest = request.tokens + sum(each.most_tokens - each.tokens for each in request.pictures)
        most += form.endpoint.usage(dearest, form.endpoint.worst(request).output_tokens)
    return Cost(_times(likely, scale.likely), _times(most, scale.most))
