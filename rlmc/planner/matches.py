"""A join's rows, by its kind, and what a model's join costs."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from random import Random

from rlmc.ir import nodes
from rlmc.ir.columns import prefixed
from rlmc.ir.rows import Row, Schema
from rlmc.lang.locations import blame
from rlmc.models.forms.base import Parts
from rlmc.models.forms.choices import ChoiceForm
from rlmc.planner import profiles, rounds
from rlmc.planner.estimates import Estimator
from rlmc.planner.pricing import Cost
from rlmc.planner.profiles import PASSING, Profile


def of_kind(
    node: nodes.Pairing,
    schemas: Sequence[Schema],
    inputs: Sequence[Profile],
    joined: Profile,
    pairs: Sequence[tuple[Row, Row]] | None = None,
) -> Profile:
    """The result, given the pairs that match as `joined`. `pairs` are those of the samples."""
    kind, origins = node.kind, node.origins(*schemas)
    if not kind.pairs:
        return _divided(0, inputs, joined, pairs)[not kind.matched]
    parts = [joined]
    for side in kind.unmatched:
        alone = _divided(nodes.SIDES.index(side), inputs, joined, pairs)[1]
        keys = {key: f"{side}.{key}" for key in node.merged(*schemas)}
        names = (origins | keys).items()
        rows = [prefixed(side, row) for row in alone.sample]
        sample = [{name: row.get(old) for name, old in names} for row in rows]
        parts.append(replace(alone, sample=sample, unknown=joined.unknown))
    return profiles.of_union(origins, parts) if kind.unmatched else joined


def _divided(
    at: int, inputs: Sequence[Profile], joined: Profile, pairs: Sequence[tuple[Row, Row]] | None
) -> tuple[Profile, Profile]:
    """One side's rows that have a partner, and those that have none."""
    rows, others = inputs[at], inputs[1 - at]
    is_whole = pairs is not None and math.isclose(joined.rows, len(pairs) * rows.likely)
    if pairs is None or not is_whole or others.most != 1 or others.likely != 1:
        share = min(PASSING if pairs is None else 0.9, joined.rows / max(1, rows.rows))
        return rows.scaled(share, 1), rows.scaled(1 - share, 1)
    matched = {id(pair[at]) for pair in pairs}
    return (
        replace(rows, sample=[row for row in rows.sample if id(row) in matched]),
        replace(rows, sample=[row for row in rows.sample if id(row) not in matched]),
    )


def of_verdicts(node: nodes.JoinLLM, left: Profile, right: Profile, judged: Profile) -> Profile:
    """The pairs that a model will keep, of those that it judges."""
    if not node.best:
        return judged.scaled(min(PASSING, max(left.rows, right.rows) / max(1, judged.rows)), 1)
    most = len(left.sample) * left.most / max(1, len(judged.sample) * judged.most)
    return judged.scaled(PASSING * min(1, left.rows / max(1, judged.rows)), min(1, most))


def cost_of_matching(
    node: nodes.Matching, costs: Estimator, pairs: Sequence[Parts], scale: Profile
) -> Cost:
    """`pairs` are a sample of all that could be judged."""

    def price(pairs: Sequence[Parts]) -> Cost:
        if not isinstance(node, nodes.JoinLLM):
            return costs.ask(node.task, pairs, scale, symmetric=True)[0]
        way = _best if node.best else _all if node.kind.pairs else _any
        return way(node, costs, pairs, scale)

    cost = price(pairs)
    if node.similar != "meaning":
        return cost
    # The pairs were found by spelling. At worst, those by meaning seldom share a right row.
    return replace(cost, most=price(_scattered(pairs)).most)


def _scattered(pairs: Sequence[Parts]) -> list[Parts]:
    """Pairs of the same lengths, none of which the cache has."""
    rights = [right for _, right in pairs]
    Random(0).shuffle(rights)
    return [(left, f"{right} ") for (left, _), right in zip(pairs, rights, strict=True)]


def _all(node: nodes.JoinLLM, costs: Estimator, pairs: Sequence[Parts], scale: Profile) -> Cost:
    return costs.ask(node.task, pairs, scale, node.symmetric)[0]


def _any(node: nodes.JoinLLM, costs: Estimator, pairs: Sequence[Parts], scale: Profile) -> Cost:
    whole, answers = costs.ask(node.task, pairs, scale, node.symmetric)
    if settled := {left for (left, _), said in answers.items() if said and said["match"]}:
        pairs = [pair for pair in pairs if pair[0] not in settled]
        whole = _all(node, costs, pairs, scale)
    strips, width = _strips(pairs), rounds.opening(node)
    if whole.likely.calls < 2 or all(len(rights) <= 2 * width for _, rights in strips):
        return whole
    first = rounds.pairs_in((left, rights[:width]) for left, rights in strips)
    most = whole.most + _all(node, costs, first, scale).most
    has_rounds = node.candidates or any(len(r) > costs.form(node.task).rows for _, r in strips)
    # Half of the rows are taken to have a match, and to find it half way.
    return replace(whole.scaled(1 - PASSING / 2 if has_rounds else 1), most=most)


def _best(node: nodes.JoinLLM, costs: Estimator, pairs: Sequence[Parts], scale: Profile) -> Cost:
    with blame(node.at):
        form = costs.form(node.question)
    assert isinstance(form, ChoiceForm)
    everyone = {right for _, right in pairs}
    heats_of = None if node.is_narrowed else cache(partial(form.heats, everyone))
    choices = [rounds.first_choices(form, strip, heats_of) for strip in _strips(pairs)]
    cost, answers = costs.ask(node.question, [c for some in choices for c in some], scale)
    # A row is likely to have one match at most. At worst, each of its heats has a winner.
    rng = Random(0)
    finals = [
        (some[0][0], *sorted(rng.choice(choice[1:]) for choice in some[at : at + 2]))
        for some in choices
        if not all(map(answers.get, some))
        for at in range(len(some) - 1)
    ]
    most = cost.most + costs.ask(node.question, finals, scale)[0].most
    return replace(cost, most=most, asked=len(pairs) * scale.likely)


def _strips(pairs: Sequence[Parts]) -> list[rounds.Strip]:
    rights: dict[str, dict[str, None]] = defaultdict(dict)
    for left, right in pairs:
        rights[left][right] = None
    return [(left, list(some)) for left, some in rights.items()]
