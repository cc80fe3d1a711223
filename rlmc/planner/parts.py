"""Cut a row into the parts that `extract_llm` reads, and say what reading them costs."""

from collections.abc import Sequence
from dataclasses import dataclass

from rlmc.ir import nodes
from rlmc.ir.columns import column_of, reader
from rlmc.ir.extraction import Extracted, disputes, findings_in, settling
from rlmc.ir.quotes import Quote, as_words
from rlmc.ir.rows import Row
from rlmc.ir.values import as_text
from rlmc.models.forms import Form
from rlmc.models.forms.base import Parts
from rlmc.models.forms.extract import part_item, rivals_item
from rlmc.planner.encoders import is_blank
from rlmc.planner.estimates import Estimated, Estimator, estimate
from rlmc.planner.pricing import Cost
from rlmc.planner.profiles import PASSING, Profile
from rlmc.sources.chunks import MIN_TOKENS
from rlmc.sources.placed import chunks_of
from rlmc.sources.places import Place
from rlmc.tokens import count_tokens

PART_TOKENS = 4000  # models miss things in longer prompts
_OVERLAP = 0.05  # of a part, so that a passage at a cut is whole in the next one
_SURELY_LONG = 16  # characters a token, past which a text need not be counted
_LIKELY_QUOTE = Quote("word " * 30)


@dataclass(frozen=True)
class Part:
    item: Parts
    values: Row
    """The inputs, of which a long one is cut down to this part of it."""


def part_size(form: Form) -> int:
    return max(16 * MIN_TOKENS, min(PART_TOKENS, form.room // 2))


def parts_of(values: Row, form: Form) -> list[Part]:
    """Long inputs are read one after another. Short ones, such as a title, go with every part."""
    if all(map(is_blank, values.values())):
        return []
    size, texts = part_size(form), {name: _text(value) for name, value in values.items()}
    tokens = {n: count_tokens(text[: size * _SURELY_LONG]) for n, text in texts.items()}
    if sum(tokens.values()) <= size and sum(map(len, texts.values())) <= size * _SURELY_LONG:
        return [Part(form.parts(values), values)]
    room, short = size, dict.fromkeys(values, "")
    *others, _ = long = sorted(values, key=lambda name: len(texts[name]))
    for name in others:
        if room - tokens[name] >= size / 2 and len(texts[name]) <= size * _SURELY_LONG:
            room, short[name] = room - tokens[name], values[name]
            long.remove(name)
    cut = [
        short | {name: chunk}
        for name in values
        if name in long
        for chunk, _ in chunks_of(texts[name], room, int(room * _OVERLAP), Place())
    ]
    return [Part(part_item(each, n, len(cut)), each) for n, each in enumerate(cut, 1)]


def _text(value: object) -> str:
    return as_text(as_words(value))


@estimate.register
def _extract(node: nodes.Extract, costs: Estimator, rows: Profile) -> Estimated:
    task, schema = node.task, costs.catalog.schema(node.child)
    form, readers = costs.form(task), {name: reader(name, schema) for name in task.inputs}
    awaited = [name for name in task.inputs if column_of(name, schema) in rows.unknown]
    documents = []
    for at, row in enumerate(rows.sample):
        values = {name: read(row) for name, read in readers.items()}
        documents.append(parts_of(values | dict.fromkeys(awaited, f"{at}{' word' * 20}"), form))
    cost, answers = costs.ask(task, [part.item for parts in documents for part in parts], rows)
    for parts in documents:
        if len(parts) > 1:
            cost += _settling(node, costs, [answers[part.item] for part in parts], rows)
    return rows.awaiting(node.writes), cost


def _settling(
    node: nodes.Extract, costs: Estimator, answers: Sequence[Row | None], rows: Profile
) -> Cost:
    """Until its parts are read, a long document is taken to have two rivals for each value."""
    task = settling(node.task)
    if None in answers:
        guess = [Extracted(0, _LIKELY_QUOTE, part) for part in (1, 2)]
        rivals, rows = {o.name: guess for o in task.outputs}, rows.scaled(PASSING, 1)
    else:
        rivals = disputes(node.task, findings_in(node.task, [*filter(None, answers)]))
    return costs.ask(task, [rivals_item(rivals, len(answers))], rows)[0] if rivals else Cost()
