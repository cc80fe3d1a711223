"""Operators that the package has never heard of. Each states no more than its docstring says."""

from rlmc.ir import nodes
from rlmc.ir.columns import prefixed
from rlmc.planner.estimates import estimate
from rlmc.planner.pricing import Cost
from rlmc.runtime.run import consume, operate


def then(query, kind, *others):
    return query._then(kind(query._node, *(other._node for other in others)))


def in_place_of(query, kind):
    """The query with its last operator's task given to another kind of node."""
    return query._then(kind(child=query._node.child, tasks=query._node.tasks))


class Bare(nodes.Node):
    """The least that a node must say."""

    def schema(self, first, *others):
        return first


class Negate(Bare, nodes.Computed):
    name = "negate"

    def kernel(self, schema):
        return lambda row: [row | {name: -row[name] for name in ("n", "size") if name in row}]


class NegateEach(Negate):
    """It says that it gives one row for each, but not what it changes."""

    adds_rows, drops_rows = False, False


class Twice(Bare, nodes.Computed):
    """It fails on a row whose `n` is 0."""

    name = "twice"

    def kernel(self, schema):
        return lambda row: [row] * (2 * row["n"] // row["n"])


class Shift(Bare, nodes.Computed):
    """Each text loses its first line."""

    name = "shift"

    def kernel(self, schema):
        return lambda row: [row | {"text": row["text"].partition("\n")[2]}]


class Repeats(nodes.Selection):
    """The rows that equal an earlier one. It says that it changes none, but not what it reads."""

    name = "repeats"


class Forgetful(Bare, nodes.Unary):
    """Every row as it is. Its operator does not pass on what was missing among them."""

    name = "forgetful"


class Except(Bare):
    """The rows of one input whose `n` is not in the other."""

    name = "except"
    left: nodes.Node
    right: nodes.Node


class Latest(nodes.Pairing):
    """Each left row with the right row that has the largest `time`."""

    name = "latest"


class Unless(nodes.PerRow):
    """The rows to which the answer is no."""

    name = "unless_llm"


class Weighted(Bare, nodes.Semantic, nodes.Unary):
    """An answer times `n`. It says what it writes, but not that it reads more than it sends."""

    name, writes = "weighted_llm", ("size",)

    def schema(self, schema):
        return {**schema, "size": int}


@estimate.register
def _unchanged(
    node: Repeats | Forgetful | Except | Latest | Unless | Weighted, costs, rows, *others
):
    return rows.awaiting(costs.catalog.schema(node)), Cost()


async def _read(stream):
    rows = []
    return rows, await consume(stream, rows.extend)


@operate.register
async def _repeats(node: Repeats, run, stream):
    rows, gaps = await _read(stream)
    yield gaps + [row for at, row in enumerate(rows) if row in rows[:at]]


@operate.register
async def _forgetful(node: Forgetful, run, stream):
    rows, _ = await _read(stream)
    yield rows


@operate.register
async def _except(node: Except, run, left, right):
    (rows, gaps), (others, unknown) = await _read(left), await _read(right)
    seen = {row["n"] for row in others}
    yield gaps + (unknown or [row for row in rows if row["n"] not in seen])


@operate.register
async def _latest(node: Latest, run, left, right):
    (rows, gaps), (others, unknown) = await _read(left), await _read(right)
    latest = prefixed("right", max(others, key=lambda row: row["time"]))
    yield gaps + (unknown or [prefixed("left", row) | latest for row in rows])


@operate.register
async def _unless(node: Unless, run, stream):
    rows, gaps = await _read(stream)
    kept, unknown = await _read(_asking(nodes.Filter, node, run, rows))
    yield gaps + (unknown or [row for row in rows if row not in kept])


@operate.register
async def _weighted(node: Weighted, run, stream):
    rows, gaps = await _read(stream)
    sized, unknown = await _read(_asking(nodes.Map, node, run, rows))
    yield gaps + unknown + [row | {"size": row["size"] * row["n"]} for row in sized]


def _asking(kind, node, run, rows):
    """The node's task, asked as `kind` asks it."""

    async def stream():
        yield rows

    stand_in = kind(child=node.child, tasks=node.tasks)
    run.plan.dag.depths[stand_in] = run.plan.dag.depths[node]
    return operate(stand_in, run, stream())
