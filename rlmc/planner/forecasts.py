"""How many rows an estimate or a cascade is likely to send, and what each one promises."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

from rlmc.ir import nodes
from rlmc.ir.aggregates import call_text
from rlmc.ir.expressions import Expr
from rlmc.ir.tasks import Cascade, Task
from rlmc.models.forms.base import Form, Item, Parts
from rlmc.models.forms.pairs import PairForm
from rlmc.phrases import counted
from rlmc.planner import ranges
from rlmc.planner.catalog import Catalog
from rlmc.planner.dag import Dag
from rlmc.planner.profiles import PASSING, Profile
from rlmc.statistics.intervals import Measure, rows_needed

DISPUTED = 0.2
"""A guess at the share of rows whose first votes leave them undecided."""
UNLEARNT = 0.2
"""A guess at the share of rows that a classifier leaves, besides its first round and its test."""
_USUAL_CONFIDENCE = 0.95
_DEAREST_SAMPLE = 0.6


def drawn_by(node: nodes.Node, dag: Dag) -> list[nodes.Estimate]:
    """The estimates that send rows through a node, unless something else needs all of them."""
    mine = [estimate for estimate in dag.find_all(nodes.Estimate) if node in estimate.steps]
    return mine if mine and node not in _read_whole(*dag.outputs.values()) else []


def share_drawn(node: nodes.Estimate, catalog: Catalog, rows: Profile) -> float:
    read = ranges.widened({}, rows.sample, catalog.schema(node.population))
    size = max(1, round(rows.rows))
    return rows_wanted(node, ranges.measures(node, catalog, read), size) / size


def rows_wanted(node: nodes.Estimate, measures: list[Measure], size: int) -> int:
    if node.within:
        return rows_needed(measures, bool(node.by), size, node.within, 1 - node.confidence)
    return min(size, node.affordable or size)


def cost_of_sample(form: Form, items: Sequence[Parts], size: float) -> float | None:
    """A cascade's sample, as a share of what all `size` items cost. `items` are the first of them.

    None if the sample costs so much that a cascade would save little. That happens in joins: a
    request holds each row once for many pairs, so a few scattered pairs can cost as much as all.
    """
    from rlmc.statistics.thresholds import sample_size

    cascade, size = form.task.cascade, max(1, round(size))
    assert cascade
    leeway = (1 - max(cascade.targets.values())) * size
    if not isinstance(form, PairForm):
        return sample_size(size, leeway, 1 - _USUAL_CONFIDENCE) / size
    if not cascade.accuracy:  # say that each left row has one match
        leeway *= len({item[0] for item in items}) / len(items)
    share, rng = sample_size(size, leeway, 1 - _USUAL_CONFIDENCE) / size, Random(0)
    drawn = [item for item in items if rng.random() < share]
    cost = _tokens(form, drawn) / _tokens(form, items)
    # A sample that costs no more than its share wastes nothing, however large it is.
    return cost if cost <= max(_DEAREST_SAMPLE, 1.1 * len(drawn) / len(items)) else None


def share_unlearnt(sampled: float, size: float) -> float:
    """The main model's likely share of `size` distinct rows, when the cheap one is learned."""
    from rlmc.statistics.thresholds import FEWEST_TO_LEARN, first_round

    if size < FEWEST_TO_LEARN:
        return 1
    fixed = min(1, sampled + first_round(size) / size)
    return fixed + (1 - fixed) * UNLEARNT


def expected_votes(task: Task) -> float:
    """How often a row is likely to be asked about."""
    votes = task.votes or 1
    return votes - (1 - DISPUTED) * ((votes - 1) // 2)


def forecasts(dag: Dag, confidence: float) -> Iterator[str]:
    """What `explain` says of each approximation."""
    for node in dag.nodes:
        if isinstance(node, nodes.Matching) and node.similar == "meaning":
            yield f"Nothing is embedded to price {node.task.name}, so it is priced by spelling."
        if isinstance(node, nodes.JoinLLM) and not node.kind.pairs:
            yield (
                f"{node.task.name} stops asking about a row once it has a match. The likely cost "
                f"guesses that {percent(PASSING)} of the rows have one, and find it half way."
            )
        if isinstance(node, nodes.Estimate):
            error = (
                f"to within {node.within:g}" if node.within else "as closely as the budget allows"
            )
            unit = "" if not node.within else " (for a count or a sum, times the number of rows)"
            yield (
                f"{', '.join(title(*fold) for fold in node.folds)} will be estimated from a random "
                f"sample, {error}{unit}, with {percent(node.confidence)} confidence."
            )
        elif isinstance(node, nodes.Semantic) and (cascade := node.task.cascade):
            promised = promise(cascade, cascade.confidence or confidence)
            kind = "" if cascade.cheap else ", whose classifier is trained during the run"
            share = percent(PASSING if cascade.cheap else UNLEARNT)
            yield (
                f"{node.task.name} is a cascade{kind}. {promised} The likely cost guesses that "
                f"{share} of the rows outside its sample go to that model."
            )
            if isinstance(node, nodes.JoinLLM):
                yield "If a join's sample would cost nearly as much as the join, it is run exactly."
        for task in node.tasks:
            if task.votes and task.votes > 2:
                yield (
                    f"{task.name} takes up to {task.votes} votes. The likely cost guesses that "
                    f"{percent(DISPUTED)} of the {task.shape}s need them all."
                )


def trial(rows: int, dag: Dag) -> dict[str, Any]:
    """What a run with `sample` says of itself."""
    said = [f"This is a trial on at most {counted(rows, 'row')} of each input, drawn at random."]
    for node in dag.nodes:
        claimed = [child for at, child in enumerate(node.children) if node.claims_absence(at)]
        if any(nodes.find_all(nodes.Sample, child) for child in claimed):
            said.append(
                f"{node.name} may miss a row's partner only because that was not drawn, so some "
                "of its rows may not be in the full result: try a limit on its left side instead."
            )
        elif claimed:
            said.append(f"{node.name} reads all of its right side, so that it misses no partner.")
        elif isinstance(node, nodes.Pairing | nodes.Matching):
            said.append("Few of them may have their match there too: try a limit on one side.")
    message = " ".join(dict.fromkeys(said))
    return {"operator": "sample", "kind": "sample", "rows": rows, "message": message}


def title(name: str, fold: str, expr: Expr) -> str:
    """An aggregate inside a larger expression has no name that the program gave it."""
    return call_text(fold, expr) if name.startswith("_") else name


def percent(share: float) -> str:
    return f"{100 * share:.10g}%"


def promise(cascade: Cascade, confidence: float) -> str:
    targets = " and ".join(
        f"{name} is at least {percent(t)}" for name, t in cascade.targets.items()
    )
    return f"With {percent(confidence)} confidence, {targets}, measured against the main model."


def _read_whole(*roots: nodes.Node) -> set[nodes.Node]:
    found, unseen = set(roots), list(roots)
    while unseen:
        node = unseen.pop()
        new = {*node.feeds, *node.subqueries} - found
        found |= new
        unseen += new
    return found


def _tokens(form: Form, items: Sequence[Parts]) -> int:
    packs = form.packs([Item(item) for item in dict.fromkeys(items)]) if items else ()
    return sum(form.request(pack).tokens for pack in packs)
