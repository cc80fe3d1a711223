"""What a root model is told about its input, and how the input gets into the sandbox."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import islice

from rlmc.errors import Refused
from rlmc.ir.values import encode
from rlmc.phrases import counted
from rlmc.sources.source import Source

MOST_COPIED = 32_000_000  # characters. Each turn and each wave copies the sandbox's heap.
_SAMPLES, _SAMPLE_SIZE, _SAMPLED_LINES = 5, 240, 20_000


def copied(inputs: Mapping[str, Source]) -> set[str]:
    """The inputs that are small enough, together, to be strings in the sandbox."""
    names, total = set(), 0
    for name in sorted(inputs, key=lambda name: inputs[name].size):
        total += inputs[name].size
        if total <= MOST_COPIED:
            names.add(name)
    return names


def corpus(inputs: Mapping[str, Source]) -> list[str]:
    """`context`: each document's text, or each row of a table as JSON."""
    return [text for source in inputs.values() for text in _documents(source)]


def _documents(source: Source) -> list[str]:
    if source.kind == "table":
        with suppress(Refused):
            return [encode(row) for row in source.rows().read()]
    return [row["text"] or "" for row in source.documents().read()]


def describe(inputs: Mapping[str, Source]) -> str:
    small = copied(inputs)
    parts = [_describe(name, source, name in small) for name, source in inputs.items()]
    if "" not in inputs:
        parts.insert(0, "P is a dict of named inputs. Write P['name'] wherever the guide has P.")
    return "\n\n".join(parts)


def _describe(name: str, source: Source, small: bool) -> str:
    P = f"P[{name!r}]" if name else "P"
    said = [f"{P} holds {source.describe():.2000}."]
    if not small:
        said.append(
            f"It is too large to be a string here, so `context`, len, slices and re do not work "
            f"on it. Use {P}.grep, {P}.search and the other views, with .limit(n)."
        )
    if source.kind == "store":
        said.append(f"{P}.read(id, start=0, end=None).collect() gives one row, a document's text.")
        said.append("In an answer of text, cite each row that you rely on as [id:line].")
    if source.kind != "text":
        with suppress(Refused):
            rows = [_sample(encode(row), 2) for row in islice(source.rows().read(), 3)]
            if source.kind == "table":
                said.append("Its views rows and search have those columns. The rest see raw text.")
            if small and not name:
                said.append("The variable `context` is a list of the same rows as JSON strings.")
            return "\n".join([" ".join(said), f"The first of {P}.rows():", *rows])
    lines = source.lines()
    if lines.count is not None:
        said.append(f"It has {counted(lines.count, 'line')} with text.")
    if small and not name and (count := source.documents().count or 0) > 1:
        said.append(f"`context` is the list of its {count:,} documents, as strings.")
    step = max(1, min(lines.count or 0, _SAMPLED_LINES) // _SAMPLES)
    rows = [_sample(encode(row["text"])) for row in islice(lines.read(), 0, step * _SAMPLES, step)]
    return "\n".join([" ".join(said), "Some of its lines, as JSON strings:", *(rows or ["none"])])


def _sample(text: str, times: int = 1) -> str:
    most = _SAMPLE_SIZE * times
    return text if len(text) <= most else f"{text[:most]}... ({len(text):,} characters)"
