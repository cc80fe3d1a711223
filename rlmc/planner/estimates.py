"""What a plan would cost: a sample is deduplicated, looked up and packed just as in a run."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from rlmc.ir import nodes
from rlmc.ir.columns import column_of, unprefixed
from rlmc.ir.nodes import Node
from rlmc.ir.rows import Row, Schema
from rlmc.ir.tasks import Task, as_asked, combining, for_cheap_model, verdicts_of
from rlmc.ir.types import kind_of
from rlmc.models.forms import Form, Item
from rlmc.models.forms.base import Parts, comparison, leaf_room, leaves, unordered
from rlmc.models.forms.pairs import PairForm, sides
from rlmc.models.usage import Usage
from rlmc.planner import forecasts, profiles
from rlmc.planner.catalog import Catalog
from rlmc.planner.dag import Dag
from rlmc.planner.kernels import encoder, keyer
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

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.likely + other.likely, self.most + other.most, self.asked + other.asked)

    def scaled(self, share: float) -> "Cost":
        """If only a share of the rows is likely to be asked about, though all could be."""
        likely = replace(self.likely * share, calls=math.ceil(self.likely.calls * share))
        return Cost(likely, self.most, self.asked * share)


class Estimator:
    def __init__(
        self,
        catalog: Catalog,
        form: Callable[[Task], Form],
        recall: Recall | None = None,
        size: int = QUICK,
    ) -> None:
        self.form, self._catalog, self._size = form, catalog, size
        self._recall: Recall = recall or (lambda _, items: [None] * len(items))
        self._known: dict[Node, tuple[Profile, Cost]] = {}

    def profile(self, node: Node) -> Profile:
        return self._study(node)[0]

    def cost(self, node: Node, dag: Dag | None = None) -> Cost:
        """The node's own cost. In a plan, a limit above it may leave most of that unspent."""
        cost = self._study(node)[1]
        if dag and (estimates := forecasts.drawn_by(node, dag)):
            drawn = max(
                forecasts.share_drawn(each, self._catalog, self.profile(each.population))
                for each in estimates
            )
            return cost.scaled(drawn)
        if not (dag and cost.likely.calls and (limit := dag.limits.get(node))):
            return cost
        needed = 1.2 * limit.n / max(1, self.profile(limit.child).rows)
        share = min(1, max(needed, 8 / max(1, cost.asked))) if limit.n else 0
        return cost.scaled(share)

    def total(self, dag: Dag) -> Cost:
        return sum((self.cost(n, dag) for n in dag.nodes if isinstance(n, nodes.Semantic)), Cost())

    def _study(self, node: Node) -> tuple[Profile, Cost]:
        if node not in self._known:
            inputs = [self.profile(child) for child in node.children]
            self._known[node] = self._estimate(node, self._catalog.inputs(node), inputs)
        return self._known[node]

    def _estimate(
        self, node: Node, schemas: list[Schema], inputs: list[Profile]
    ) -> tuple[Profile, Cost]:
        match node:
            case nodes.Scan():
                return profiles.of_scan(node, self._catalog, self._size), Cost()
            case nodes.Join():
                return profiles.pairs_of(node, schemas, *inputs)[1], Cost()
            case nodes.JoinLLM():
                return self._join(node, schemas, *inputs)
            case nodes.Map():
                return self._map(node.tasks, schemas[0], inputs[0])
            case nodes.Filter():
                rows, total = inputs[0], Cost()
                for task in node.tasks:
                    rows, cost = self._map([task], schemas[0], rows)
                    total += cost
                return rows, total
            case nodes.Reduce():
                return self._reduce(node, schemas[0], inputs[0])
            case nodes.Rank():
                return self._rank(node, schemas[0], inputs[0])
            case nodes.Resolve():
                return self._resolve(node, schemas[0], inputs[0])
        return profiles.of_plain(node, schemas[0], inputs[0]), Cost()

    def _map(self, tasks: Sequence[Task], schema: Schema, rows: Profile) -> tuple[Profile, Cost]:
        task = as_asked(tasks)
        texts = _texts(task.inputs, schema, rows)
        cost, answers = self._ask(task, [(text,) for text in texts if text], rows)
        verdicts = verdicts_of(tasks)
        added = [output.name for output in task.outputs if output.name not in verdicts]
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

    def _join(
        self, node: nodes.JoinLLM, schemas: list[Schema], left: Profile, right: Profile
    ) -> tuple[Profile, Cost]:
        pairs, joined = profiles.pairs_of(node, schemas, left, right)
        texts: list[dict[int, str]] = []
        for names, schema, rows in zip(sides(node.task), schemas, (left, right), strict=True):
            found = _texts([unprefixed(name) for name in names], schema, rows)
            texts.append({id(row): t for row, t in zip(rows.sample, found, strict=True) if t})
        if node.candidates:
            mine, others = (list(side.values()) for side in texts)
            items, scale = _nearest(mine, others, node.candidates, left)
        else:
            both = [(texts[0].get(id(a), ""), texts[1].get(id(b), "")) for a, b in pairs]
            items = [item for item in both if all(item)]
            scale = joined.scaled(len(joined.sample) / max(1, len(pairs)))
        cost, _ = self._ask(node.task, items, scale, node.symmetric)
        return joined.scaled(
            min(PASSING, max(left.rows, right.rows) / max(1, joined.rows)), 1
        ), cost

    def _resolve(self, node: nodes.Resolve, schema: Schema, rows: Profile) -> tuple[Profile, Cost]:
        inputs = [unprefixed(name) for name in sides(node.task)[0]]
        texts = list(dict.fromkeys(filter(None, _texts(inputs, schema, rows))))
        if node.candidates:
            items, scale = _nearest(texts, texts, node.candidates + 1, rows)
        else:
            some = texts[:450]
            items = [(a, b) for at, a in enumerate(some) for b in some[at + 1 :]]
            more = (len(texts) / max(1, len(some))) ** 2
            scale = Profile((), more * rows.likely**2, more * rows.most**2)
        different = [item for item in items if item[0] != item[1]]
        return rows.awaiting(["entity"]), self._ask(node.task, different, scale, True)[0]

    def _rank(self, node: nodes.Rank, schema: Schema, rows: Profile) -> tuple[Profile, Cost]:
        texts = list(dict.fromkeys(filter(None, _texts(node.task.inputs, schema, rows))))
        n = max(2, len(texts) * rows.likely)
        k = min(n, node.k or n)
        # Knuth's average for a partial quicksort, for each row.
        rounds = max(1, 2 + 2 * math.log(n) * k / n - 4.8 * k / n + 2 * k / n * math.log(n / k))
        items = [comparison(a, b) for a, b in pairwise(texts)]
        cost, _ = self._ask(as_asked(node.tasks), items, rows.scaled(rounds, 2 * rounds))
        return rows.first(node.k) if node.k else rows, cost

    def _reduce(self, node: nodes.Reduce, schema: Schema, rows: Profile) -> tuple[Profile, Cost]:
        outputs = [output.name for output in node.task.outputs]
        result = profiles.of_groups(node.by, outputs, schema, rows)
        key, groups = keyer(node.by, schema), defaultdict[str, list[str]](list)
        form = self.form(node.task)
        for row, text in zip(rows.sample, _texts(node.task.inputs, schema, rows), strict=True):
            groups[key(row)] += _pieces(form, text or "null")
        items = [leaf for texts in groups.values() for leaf in leaves(form, texts)]
        cost, _ = self._ask(node.task, items, rows)
        # Each leaf's answer is read once more, higher up its group's tree.
        partials = len(items) * rows.likely - result.rows
        if partials > 0 and cost.likely.calls:
            upper = self.form(combining(node.task))
            answer = '"' + " word" * int(form.likely_output([Item(items[0])])) + '"'
            fan_in = len(next(leaves(upper, [answer] * 100)))
            steps = max(min(partials, result.rows), partials / max(1, fan_in - 1))
            step = Item((answer,) * math.ceil(partials / steps + 1))
            cost += _price(upper, [step], Profile((), steps, steps * rows.most / rows.likely))
        return result, replace(cost, asked=len(items) * rows.likely + max(0, partials) / 10)

    def _ask(
        self, task: Task, items: Sequence[Parts], scale: Profile, symmetric: bool = False
    ) -> tuple[Cost, dict[Parts, Row | None]]:
        form = self.form(task)
        distinct: dict[Parts, Parts] = {}
        for item in items:
            distinct.setdefault(unordered(item) if symmetric else item, item)
        answers = dict(zip(distinct.values(), self._recall(form, list(distinct)), strict=True))
        missing = [Item(item) for item, answer in answers.items() if answer is None]
        cost = replace(_price(form, missing, scale), asked=len(items) * scale.likely)
        if isinstance(form, PairForm):  # a reply is longest when every pair matches
            form.judged = form.matched = _MANY
            cost = replace(cost, most=_price(form, missing, scale).most)
        sampled = None
        if task.cascade and missing:
            sampled = forecasts.cost_of_sample(self.form(task), items, cost.asked)
        if sampled is not None:
            if isinstance(form, PairForm):  # the sample and the rest may each touch every block
                cost = replace(cost, most=cost.most * 2)
            scoring = self._ask(for_cheap_model(task), items, scale, symmetric)[0]
            cost = scoring + cost.scaled(sampled + (1 - sampled) * PASSING)
        return cost, answers


def _price(form: Form, items: Sequence[Item], scale: Profile) -> Cost:
    likely = most = Usage()
    for pack in form.packs(items):
        request = form.request(pack)
        likely += form.endpoint.usage(request.tokens, round(form.likely_output(pack)))
        most += form.endpoint.usage(request.tokens, form.endpoint.worst(request).output_tokens)
    likely = replace(likely * scale.likely, calls=math.ceil(likely.calls * scale.likely))
    return Cost(likely, replace(most * scale.most, calls=math.ceil(most.calls * scale.most)))


def _pieces(form: Form, text: str) -> list[str]:
    """A reduce halves a row until it fits a request. A run takes more care where it cuts."""
    if len(text) < 100 or form.size(text) <= leaf_room(form):
        return [text]
    middle = len(text) // 2
    return _pieces(form, text[:middle]) + _pieces(form, text[middle:])


def _texts(inputs: Sequence[str], schema: Schema, rows: Profile) -> list[str | None]:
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
