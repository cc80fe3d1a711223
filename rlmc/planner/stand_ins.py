"""What a subquery's value is taken to be before the run, so that its readers can be priced."""

from typing import Any

from rlmc.ir import nodes
from rlmc.ir.subqueries import MOST_LABELS
from rlmc.ir.types import SHORT_KINDS, kind_of
from rlmc.planner.catalog import Catalog
from rlmc.planner.profiles import Profile

_WORDS_OF_TEXT, _WORDS_OF_MEANING, USUAL_LABELS = 200, 12, 8


def typical_labels(count: int, described: bool = True) -> dict[str, str | None]:
    meaning = " ".join(["word"] * _WORDS_OF_MEANING) if described else None
    return {f"label{number}": meaning for number in range(count)}


def of_labels(node: nodes.LabelSet, catalog: Catalog, rows: Profile) -> Profile:
    columns = node.columns(catalog.schema(node.child))
    if not rows.unknown & set(columns) and rows.likely == 1:
        pairs = [[*(row.get(name) for name in columns), None] for row in rows.sample[:MOST_LABELS]]
        if labels := {str(label).strip(): meaning for label, meaning, *_ in pairs}:
            return Profile([{"value": labels}])
    count = min(max(USUAL_LABELS, round(rows.rows)), MOST_LABELS)
    return Profile([{"value": typical_labels(count, len(columns) > 1)}])


def value_of(query: nodes.Node, catalog: Catalog, rows: Profile) -> Any:
    if not rows.unknown:
        return rows.sample[0]["value"] if rows.sample else None
    is_short = kind_of(catalog.schema(query)["value"]) in SHORT_KINDS
    return 0 if is_short else " word" * _WORDS_OF_TEXT
