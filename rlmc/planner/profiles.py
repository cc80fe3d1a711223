"""Follow a sample of the input through the plan, to see what would reach each operator."""

import contextlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from rlmc.ir import nodes
from rlmc.ir.columns import column_of, prefixed
from rlmc.ir.expressions import Call, Expr, Ref, conjuncts, is_opaque, paths
from rlmc.ir.rows import Kernel, Row, Schema
from rlmc.ir.terms import operand, term
from rlmc.ir.types import members
from rlmc.planner.catalog import Catalog
from rlmc.planner.encoders import ROW_ERRORS, join_keyers, keyer

PASSING = 0.5  # the share of rows taken to pass a test whose answers are not known yet
_ITEMS = 3  # and the length taken for a list that a model has yet to write
_MOST_PAIRS = 100_000


@dataclass(frozen=True)
class Profile:
    sample: Sequence[Row]
    likely: float = 1
    """How many rows each sampled row stands for."""
    most: float = 1
    """The same, if every test that awaits a model's answer passes."""
    unknown: frozenset[str] = frozenset()
    """Columns whose values await a model or a host function. The sample holds None for them."""

    @property
    def rows(self) -> float:
        return len(self.sample) * self.likely

    def knows(self, schema: Schema, *exprs: Expr) -> bool:
        read = {column_of(path, schema) for path in paths(*exprs)}
        return not is_opaque(*exprs) and not read & self.unknown

    def scaled(self, likely: float, most: float | None = None) -> "Profile":
        most = likely if most is None else most
        return replace(self, likely=self.likely * likely, most=self.most * most)

    def awaiting(self, columns: Iterable[str]) -> "Profile":
        blanks = dict.fromkeys(columns)
        sample = [row | blanks for row in self.sample]
        return replace(self, sample=sample, unknown=self.unknown | blanks.keys())

    def first(self, n: int) -> "Profile":
        if self.likely == 1 and self.most == 1:
            return replace(self, sample=self.sample[:n])
        sample, most = self.sample[:n], len(self.sample) * self.most
        size = len(sample) or 1
        return Profile(sample, min(n, self.rows) / size, min(n, most) / size, self.unknown)


def of_scan(scan: nodes.Scan, catalog: Catalog, size: int) -> Profile:
    table, sample, characters = catalog.table(scan), [], 0
    for row in catalog.read(scan):
        sample.append(row)
        characters += sum(len(value) + 1 for value in row.values() if isinstance(value, str))
        if len(sample) > size or characters > 500 * size:
            break
    else:
        return Profile(sample)
    if table.count is not None:
        return Profile(sample).scaled(table.count / len(sample))
    read = sample[-1].get("offset") if sample[0].get("file") == sample[-1].get("file") else None
    covered = (read or 0) * len(sample) / max(1, len(sample) - 1)
    covered = covered or sum(len(row.get("text") or "") + 1 for row in sample)
    return Profile(sample).scaled(max(1, catalog.source(scan).size / covered))


def of_where(node: nodes.Where, schema: Schema, rows: Profile) -> Profile:
    for part in conjuncts(node.condition):
        known, step = rows.knows(schema, part), replace(node, condition=part)
        rows = _apply(step, schema, rows) if known else rows.scaled(_share(part, schema), 1)
    return rows


def of_computed(node: nodes.Computed, schema: Schema, rows: Profile) -> Profile:
    if not node.is_opaque and not node.reads(schema) & rows.unknown:
        rows = _apply(node, schema, rows)
        return replace(rows, unknown=rows.unknown - set(node.writes or ()))
    written = node.schema(schema).keys() - node.carried(schema).keys()
    return rows.scaled(_ITEMS if node.adds_rows else 1).awaiting(written)


def of_groups(by: Sequence[str], results: Sequence[str], schema: Schema, rows: Profile) -> Profile:
    """One row for each group."""
    known = [key for key in by if rows.knows(schema, Ref(key))]
    groups = of_distinct(known, schema, rows)
    for key in set(by) - set(known):
        size = len(rows.sample) / max(1, len(groups.sample))
        groups = groups.scaled(min(size, len(members(term(Ref(key), schema).type)) or size**0.5))
    keys = {key: term(Ref(key), schema).evaluate for key in by}
    sample = [{key: read(row) for key, read in keys.items()} for row in groups.sample]
    unknown = frozenset(by) - set(known)
    return replace(groups, sample=sample, unknown=unknown).awaiting(results)


def of_union(columns: Iterable[str], parts: Sequence[Profile]) -> Profile:
    """Parts are thinned to the sparsest, so that each sampled row stands for as many."""
    blank, step = dict.fromkeys(columns), max(part.likely for part in parts) or 1
    sample = [blank | row for p in parts for row in p.sample[: math.ceil(p.rows / step)]]
    totals = sum(p.rows for p in parts), sum(len(p.sample) * p.most for p in parts)
    likely, most = (total / len(sample) if sample else 1 for total in totals)
    return Profile(sample, likely, most, frozenset().union(*(p.unknown for p in parts)))


def pairs_of(
    node: nodes.Pairing, schemas: Sequence[Schema], left: Profile, right: Profile
) -> tuple[list[tuple[Row, Row]], Profile]:
    """A sample of the pairs that `on` allows, and a profile of them as joined rows."""
    known = [
        k for k in node.equal if left.knows(schemas[0], k[0]) and right.knows(schemas[1], k[1])
    ]
    unknown = {f"left.{name}" for name in left.unknown} | {f"right.{n}" for n in right.unknown}
    profile = Profile((), left.likely * right.likely, left.most * right.most, frozenset(unknown))
    profile = profile.scaled(PASSING ** (len(node.equal) - len(known)), 1)

    left_key, right_key = map(_lenient, join_keyers(replace(node, equal=tuple(known)), *schemas))
    buckets = defaultdict(list)
    for row in right.sample:
        buckets[right_key(row)].append(row)
    buckets.pop(None, None)
    matches = [(row, buckets.get(left_key(row), [])) for row in left.sample]
    total = sum(len(partners) for _, partners in matches)
    side = int(_MOST_PAIRS**0.5) if total > _MOST_PAIRS else None
    everything = ((row, other) for row, partners in matches for other in partners[:side])
    pairs = list(islice(everything, _MOST_PAIRS))
    profile = profile.scaled(total / len(pairs) if pairs else 1)

    schema = nodes.both_sides(*schemas)
    joined = [
        prefixed("left", a) | prefixed("right", b) for a, b in pairs[: None if node.on else 2000]
    ]
    for part in conjuncts(node.on):
        if profile.knows(schema, part):
            holds = _lenient(operand(part, schema).evaluate)
            kept = [at for at, row in enumerate(joined) if holds(row)]
            pairs, joined = [pairs[at] for at in kept], [joined[at] for at in kept]
        else:
            profile = profile.scaled(_share(part, schema), 1)
    return pairs, _renamed(node, schemas, replace(profile, sample=joined), len(pairs))


def _renamed(node: nodes.Pairing, schemas: Sequence[Schema], rows: Profile, count: int) -> Profile:
    names = node.origins(*schemas)
    sample = [{name: row.get(old) for name, old in names.items()} for row in rows.sample[:2000]]
    unknown = frozenset(name for name, old in names.items() if old in rows.unknown)
    return replace(rows, sample=sample, unknown=unknown).scaled(
        count / len(sample) if sample else 1
    )


def of_columns(node: nodes.Projection, schema: Schema, rows: Profile) -> Profile:
    if isinstance(node, nodes.Select):
        known = tuple(column for column in node.columns if rows.knows(schema, column[1]))
        rows = replace(_apply(replace(node, columns=known), schema, rows), unknown=frozenset())
        return rows.awaiting(dict(node.columns).keys() - dict(known).keys())
    for name, expr in node.columns:
        if rows.knows(schema, expr):
            rows = _apply(replace(node, columns=((name, expr),)), schema, rows)
            rows = replace(rows, unknown=rows.unknown - {name})
        else:
            rows = rows.awaiting([name])
        schema = {**schema, name: term(expr, schema).type}
    return rows


def of_distinct(keys: Sequence[str], schema: Schema, rows: Profile, each: int = 1) -> Profile:
    """The first few rows with each value of the keys."""
    key, seen, firsts = _lenient(keyer(keys, schema)), Counter[str](), []
    for row in rows.sample:
        seen[found := key(row)] += 1
        firsts += [row] * (seen[found] <= each)
    # Keys that repeat in the sample have mostly been seen. Rare ones grow with the input.
    if 2 * len(firsts) <= len(rows.sample) or not keys:
        return replace(rows, sample=firsts, likely=1, most=1)
    return replace(rows, sample=firsts)


def _apply(node: nodes.Computed, schema: Schema, rows: Profile) -> Profile:
    return applying(node.kernel(schema), rows)


def applying(kernel: Kernel, rows: Profile) -> Profile:
    apply = _lenient(kernel)
    return replace(rows, sample=[new for row in rows.sample for new in apply(row) or ()])


def _lenient(function: Callable[[Row], Any]) -> Callable[[Row], Any]:
    """A row that fails is the run's to report."""

    def attempt(row: Row) -> Any:
        with contextlib.suppress(*ROW_ERRORS):
            return function(row)

    return attempt


def _share(test: Expr, schema: Schema) -> float:
    if isinstance(test, Call) and test.function == "==":
        labels = max(len(members(term(side, schema).type)) for side in test.arguments)
        return 1 / labels if labels else PASSING
    return PASSING
