"""Each node's rows and cost, from a sample of its inputs."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from rlmc.ir import nodes
from rlmc.ir.columns import column_of, unprefixed
from rlmc.ir.rows import Schema
from rlmc.ir.tasks import Task, as_asked, combining, verdicts_of
from rlmc.ir.types import kind_of
from rlmc.models.forms import Form, Item
from rlmc.models.forms.base import Parts, leaf_room, leaves, sides
from rlmc.planner import matches, profiles, stand_ins
from rlmc.planner.chunking import chunker
from rlmc.planner.encoders import encoder, keyer
from rlmc.planner.estimates import Estimated, Estimator, estimate
from rlmc.planner.pricing import QUICK, Cost, price
from rlmc.planner.profiles import PASSING, Profile
from rlmc.planner.ranking_cost import cost_of_ranking


@estimate.register
def _scan(node: nodes.Scan, costs: Estimator) -> Estimated:
    return profiles.of_scan(node, costs.catalog, costs.size), Cost()


@estimate.register
def _computed(node: nodes.Computed, costs: Estimator, rows: Profile) -> Estimated:
    return profiles.of_computed(node, costs.catalog.schema(node.child), rows), Cost()


@estimate.register
def _where(node: nodes.Where, costs: Estimator, rows: Profile) -> Estimated:
    return profiles.of_where(node, costs.catalog.schema(node), rows), Cost()


@estimate.register
def _projection(node: nodes.Projection, costs: Estimator, rows: Profile) -> Estimated:
    return profiles.of_columns(node, costs.catalog.schema(node.child), rows), Cost()


@estimate.register
def _reshaping(node: nodes.Reshaping, costs: Estimator, rows: Profile) -> Estimated:
    return estimate(node.lowered(*costs.catalog.inputs(node)), costs, rows)


@estimate.register
def _chunks(node: nodes.Chunks, costs: Estimator, rows: Profile) -> Estimated:
    if node.reads(costs.catalog.schema(node.child)) & rows.unknown:
        return rows, Cost()
    return profiles.applying(chunker(node, costs.catalog), rows), Cost()


@estimate.register
def _awaited(node: nodes.Window | nodes.Constant, costs: Estimator, rows: Profile) -> Estimated:
    return rows.awaiting(node.writes), Cost()


@estimate.register
def _group_limit(node: nodes.GroupLimit, costs: Estimator, rows: Profile) -> Estimated:
    schema = costs.catalog.schema(node)
    if not node.reads(schema) & rows.unknown:
        return profiles.of_distinct(node.by, schema, rows, node.n), Cost()
    kept = profiles.of_groups(node.by, (), schema, rows).rows * node.n
    return rows.scaled(min(1, kept / max(1, rows.rows)), 1), Cost()


@estimate.register
def _labels(node: nodes.LabelSet, costs: Estimator, rows: Profile) -> Estimated:
    return stand_ins.of_labels(node, costs.catalog, rows), Cost()


@estimate.register
def _sort(node: nodes.Sort, costs: Estimator, rows: Profile) -> Estimated:
    return rows, Cost()


@estimate.register
def _distinct(node: nodes.Distinct, costs: Estimator, rows: Profile) -> Estimated:
    schema = costs.catalog.schema(node)
    if node.reads(schema) & rows.unknown:
        return rows, Cost()
    return profiles.of_distinct(node.columns or list(schema), schema, rows), Cost()


@estimate.register
def _first(node: nodes.Limit | nodes.Sample, costs: Estimator, rows: Profile) -> Estimated:
    return rows.first(node.n), Cost()


@estimate.register
def _union(node: nodes.Union, costs: Estimator, *parts: Profile) -> Estimated:
    return profiles.of_union(costs.catalog.schema(node), parts), Cost()


@estimate.register
def _aggregate(node: nodes.Aggregate, costs: Estimator, rows: Profile) -> Estimated:
    names = [name for name, _, _ in node.folds]
    return profiles.of_groups(node.by, names, costs.catalog.schema(node.child), rows), Cost()


@estimate.register
def _join(node: nodes.Join, costs: Estimator, left: Profile, right: Profile) -> Estimated:
    pairs, joined = profiles.pairs_of(node, schemas := costs.catalog.inputs(node), left, right)
    return matches.of_kind(node, schemas, (left, right), joined, pairs), Cost()


@estimate.register
def _map(node: nodes.Map, costs: Estimator, rows: Profile) -> Estimated:
    schema = costs.catalog.schema(node.child)
    if not node.task.when:
        return _per_row(node.tasks, costs, schema, rows)
    sent = profiles.of_where(nodes.Where(node.child, node.task.when), schema, rows)
    return rows.awaiting(node.writes), _per_row(node.tasks, costs, schema, sent)[1]


@estimate.register
def _filter(node: nodes.Filter, costs: Estimator, rows: Profile) -> Estimated:
    total = Cost()
    for task in node.tasks:
        rows, cost = _per_row([task], costs, costs.catalog.schema(node), rows)
        total += cost
    return rows, total


@estimate.register
def _join_llm(node: nodes.JoinLLM, costs: Estimator, left: Profile, right: Profile) -> Estimated:
    schemas = costs.catalog.inputs(node)
    pairs, joined = profiles.pairs_of(node, schemas, left, right)
    texts: list[dict[int, str]] = []
    for names, schema, rows in zip(sides(node.task), schemas, (left, right), strict=True):
        found = texts_sent([unprefixed(name) for name in names], schema, rows)
        texts.append({id(row): t for row, t in zip(rows.sample, found, strict=True) if t})
    if node.candidates:
        mine, others = (list(side.values()) for side in texts)
        items, scale = _nearest(mine, others, node.candidates, left)
    else:
        both = [(texts[0].get(id(a), ""), texts[1].get(id(b), "")) for a, b in pairs]
        items = [item for item in both if all(item)]
        scale = joined.scaled(len(joined.sample) / max(1, len(pairs)))
    kept = matches.of_verdicts(node, left, right, joined)
    cost = matches.cost_of_matching(node, costs, items, scale)
    return matches.of_kind(node, schemas, (left, right), kept), cost


@estimate.register
def _resolve(node: nodes.Resolve, costs: Estimator, rows: Profile) -> Estimated:
    inputs = [unprefixed(name) for name in sides(node.task)[0]]
    sent = texts_sent(inputs, costs.catalog.schema(node.child), rows)
    texts = list(dict.fromkeys(filter(None, sent)))
    if node.candidates:
        items, scale = _nearest(texts, texts, node.candidates + 1, rows)
    else:
        some = texts[:450]
        items = [(a, b) for at, a in enumerate(some) for b in some[at + 1 :]]
        more = (len(texts) / max(1, len(some))) ** 2
        scale = Profile((), more * rows.likely**2, more * rows.most**2)
    different = [item for item in items if item[0] != item[1]]
    return rows.awaiting(node.writes), matches.cost_of_matching(node, costs, different, scale)


@estimate.register
def _rank(node: nodes.Rank, costs: Estimator, rows: Profile) -> Estimated:
    schema = costs.catalog.schema(node)
    key, groups = keyer(node.by, schema), defaultdict[str, dict[str, None]](dict)
    for row, text in zip(rows.sample, texts_sent(node.task.inputs, schema, rows), strict=True):
        groups[key(row)].update({text: None} if text else {})
    cost = cost_of_ranking(node, costs, [*map(list, groups.values())], rows)
    if not node.k:
        return rows, cost
    top = profiles.of_distinct(node.by, schema, rows, node.k) if node.by else rows.first(node.k)
    return top, cost


@estimate.register
def _reduce(node: nodes.Reduce, costs: Estimator, rows: Profile) -> Estimated:
    schema, form = costs.catalog.schema(node.child), costs.form(node.task)
    outputs = [output.name for output in node.task.outputs]
    result = profiles.of_groups(node.by, outputs, schema, rows)
    key, groups = keyer(node.by, schema), defaultdict[str, list[str]](list)
    for row, text in zip(rows.sample, texts_sent(node.task.inputs, schema, rows), strict=True):
        groups[key(row)] += _pieces(form, text or "null")
    items = [leaf for texts in groups.values() for leaf in leaves(form, texts)]
    cost, _ = costs.ask(node.task, items, rows)
    # Each leaf's answer is read once more, higher up its group's tree.
    partials = len(items) * rows.likely - result.rows
    if partials > 0 and cost.likely.calls:
        upper = costs.form(combining(node.task))
        answer = '"' + " word" * int(form.likely_output([Item(items[0])])) + '"'
        fan_in = len(next(leaves(upper, [answer] * 100)))
        steps = max(min(partials, result.rows), partials / max(1, fan_in - 1))
        step = Item((answer,) * math.ceil(partials / steps + 1))
        cost += price(upper, [step], Profile((), steps, steps * rows.most / rows.likely))
    return result, replace(cost, asked=len(items) * rows.likely + max(0, partials) / 10)


def _per_row(tasks: Sequence[Task], costs: Estimator, schema: Schema, rows: Profile) -> Estimated:
    task = as_asked(tasks)
    texts = texts_sent(task.inputs, schema, rows)
    cost, answers = costs.ask(task, [(text,) for text in texts if text], rows)
    verdicts = verdicts_of(tasks)
    added = [name for name in task.columns if name not in verdicts]
    if None in answers.values():
        return rows.awaiting(added).scaled(PASSING ** len(verdicts), 1), cost
    blank = dict.fromkeys(added + verdicts)
    found = [answers.get((text or "",)) or blank for text in texts]
    sample = [
        row | {name: answer[name] for name in added}
        for row, answer in zip(rows.sample, found, strict=True)
        if all(answer[name] for name in verdicts)
    ]
    return replace(rows, sample=sample, unknown=rows.unknown - set(added)), cost


def _pieces(form: Form, text: str) -> list[str]:
    """A reduce halves a row until it fits a request. A run takes more care where it cuts."""
    if len(text) < 100 or form.size(text) <= leaf_room(form):
        return [text]
    middle = len(text) // 2
    return _pieces(form, text[:middle]) + _pieces(form, text[middle:])


def texts_sent(inputs: Sequence[str], schema: Schema, rows: Profile) -> list[str | None]:
    """What would be sent for each row. A value still to come stands as a text of typical size."""
    encode = encoder(inputs, schema)
    awaited = {column_of(path, schema) or "" for path in inputs} & rows.unknown
    if not awaited:
        return [encode(row) for row in rows.sample]
    words = sum(2 if kind_of(schema[name]) in ("number", "bool") else 20 for name in awaited)
    return [
        json.dumps(f"{at}{' word' * words}{encode(row) or ''}", ensure_ascii=False)
        for at, row in enumerate(rows.sample)
    ]


def _nearest(
    left: list[str], right: list[str], k: int, rows: Profile
) -> tuple[list[Parts], Profile]:
    from rlmc.models.similarity import Neighbours

    some, others = left[:QUICK], list(dict.fromkeys(right))
    found = zip(some, Neighbours(others).nearest(some, k), strict=True)
    items: list[Parts] = [(text, others[at]) for text, near in found for at in sorted(near)]
    return items, rows.scaled(len(left) / max(1, len(some)))
