"""Labels(query): gather the labels, and fail if they are not a set to choose from."""

from rlmc.ir import nodes
from rlmc.ir.subqueries import MOST_LABELS
from rlmc.ir.values import as_text, unwrapped
from rlmc.runtime.outcomes import Failure, Stream
from rlmc.runtime.run import Run, operate


@operate.register
async def label_set(node: nodes.LabelSet, run: Run, rows: Stream) -> Stream:
    columns, is_whole = node.columns(run.schema(node.child)), True
    labels: dict[str, str | None] = {}
    async for batch in rows:
        yield (gaps := [row for row in batch if type(row) is not dict])
        is_whole &= all(gap.tolerated for gap in gaps)
        for row in (row for row in batch if type(row) is dict):
            label, meaning, *_ = [*(unwrapped(row[name]) for name in columns), None]
            if flaw := _flaw(label, labels):
                yield [Failure(row, node.name, f"{node.at}: {flaw}")]
                return
            labels[label.strip()] = " ".join(as_text(meaning or "").split()) or None
    if is_whole:
        error = f"{node.at}: The query for Labels is empty, so there are no labels to choose from."
        yield [{"value": labels} if labels else Failure({}, node.name, error)]


def _flaw(label: object, earlier: dict[str, str | None]) -> str | None:
    if not isinstance(label, str | None):
        return f"The label {label!r:.100} is not text. Convert its column with str()."
    if not (label and label.strip()):
        return "A label is empty. Leave such rows out with .where(...)."
    if label.strip() in earlier:
        return f"The label {label!r:.100} is repeated. Use .distinct(...) on its column."
    if len(earlier) == MOST_LABELS:
        return (
            f"There are too many labels: more than {MOST_LABELS}. Use fewer, or match the rows "
            "to them with join_llm(..., best=True, candidates=10)."
        )
    return None
