"""What a root model is told about its input, and how the input gets into the sandbox."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice

from rlmc.errors import Refused
from rlmc.ir.rows import Row
from rlmc.ir.values import encode
from rlmc.phrases import counted
from rlmc.sources.file import File
from rlmc.sources.files import Files
from rlmc.sources.formats import lacks_text
from rlmc.sources.source import Source, Table

MOST_COPIED = 32_000_000  # characters. Each turn and each wave copies the sandbox's heap.
_SAMPLES, _SAMPLE_SIZE, _SAMPLED_LINES = 4, 240, 20_000
_OPENING_LINES, _OPENING_SIZE = 6, 2400
_LISTED_FILES, _LISTED_FOLDERS = 24, 12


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


def describe(inputs: Mapping[str, Source], only: str = "") -> str:
    small = copied(inputs)
    parts = [_describe(name, inputs[name], name in small) for name in ([only] if only else inputs)]
    if "" not in inputs:
        names = ", ".join(map(repr, inputs))
        parts.insert(
            0, f"P is a dict of the inputs {names}. Write P['name'] where the guide has P."
        )
    return "\n\n".join(parts)


def _describe(name: str, source: Source, small: bool) -> str:
    P = f"P[{name!r}]" if name else "P"
    said = [f"{P} holds {source.describe():.2000}."]
    if isinstance(source, Files) and any(map(lacks_text, source.files)):
        said.append(f"Pictures have no text. Ask a model about {{image}} in {P}.images().")
        if all(map(lacks_text, source.files)):
            return "\n".join([" ".join(said), *_files(source, False)])
    if not small:
        said.append(
            f"It is too large to be a string here, so `context`, len, slices and re do not work "
            f"on it. Use {P}.grep, {P}.search and the other views, with .limit(n)."
        )
    if source.kind == "store":
        said.append(f"{P}.read(id, start=0, end=None).collect() gives one row, a document's text.")
        said.append("In an answer of text, cite each row that you rely on as [id:line].")
    files = _files(source, small) if isinstance(source, Files) and len(source.files) > 1 else []
    if source.kind != "text":
        with suppress(Refused):
            first = list(islice(source.rows().read(), 3))
            rows = [_sample(encode(row), 2) for row in first] + _truth_as_text(first)
            if source.kind == "table":
                said.append("Its views rows and search have those columns. The rest see raw text.")
            if small and not name:
                said.append("The variable `context` is a list of the same rows as JSON strings.")
            return "\n".join([" ".join(said), *files, f"The first of {P}.rows():", *rows])
    lines = source.lines()
    if lines.count is not None:
        said.append(f"It has {counted(lines.count, 'line')} with text.")
    if small and not name and (count := source.documents().count or 0) > 1:
        said.append(f"`context` is the list of its {count:,} documents, as strings.")
    return "\n".join([" ".join(said), *files, *_lines(lines, bool(files))])


def _truth_as_text(rows: list[Row]) -> list[str]:
    """CSV has no truth values, and in Python the string "False" is true."""
    cells = ((name, cell) for row in rows for name, cell in row.items() if isinstance(cell, str))
    names = dict.fromkeys(_name(name) for name, cell in cells if cell.lower() in ("true", "false"))
    listed = ", ".join(islice(names, 10))
    return [f"True and false are strings, not bools, in: {listed}. Compare them."] * bool(names)


def _lines(lines: Table, of_several: bool) -> list[str]:
    """The opening is shown whole, since it often explains the format. The rest is sampled."""

    def place(row: Row) -> str:
        return f"{_name(row['file']) + ', ' if of_several else ''}line {row['line']}"

    rows, room, opening = lines.read(), _OPENING_SIZE, list[str]()
    for row in rows:
        text = encode(row["text"])
        opening.append(f"{place(row)}: {_sample(text, max(room, _SAMPLE_SIZE) / _SAMPLE_SIZE)}")
        room -= len(text)
        if len(opening) == _OPENING_LINES or room <= 0:
            break
    step = max(1, (min(lines.count or 0, _SAMPLED_LINES) - len(opening)) // _SAMPLES)
    later = [
        f"{place(row)}: {_sample(encode(row['text']))}"
        for row in islice(rows, step - 1, step * _SAMPLES, step)
    ]
    heading = "Its first lines, as JSON strings:"
    return [heading, *(opening or ["none"]), *["Some later ones:"] * bool(later), *later]


def _files(source: Files, small: bool) -> list[str]:
    """A short tree, and why there may be fewer documents than files."""
    folders: defaultdict[str, list[File]] = defaultdict(list)
    for file in source.files:
        folders[os.path.dirname(file.name)].append(file)
    said = ["Its files, whose paths are in the column file:"]
    each = max(3, _LISTED_FILES // len(folders))
    for folder, files in islice(folders.items(), _LISTED_FOLDERS):
        names = [f"{_name(os.path.basename(f.name))} ({f.stamp[0]:,} B)" for f in files[:each]]
        if rest := Counter(file.suffix or "other" for file in files[each:]):
            kinds = ", ".join(f"{count:,} {suffix:.12}" for suffix, count in rest.most_common(5))
            names.append(f"and {rest.total():,} more ({kinds})")
        said.append(f"  {f'{_name(folder)}/: ' if folder else ''}{', '.join(names)}")
    if len(folders) > _LISTED_FOLDERS:
        said.append(f"  and {counted(len(folders) - _LISTED_FOLDERS, 'more folder')}")
    if small and source.kind == "text":
        filled = {row["file"] for row in source.documents().read()}
        if empty := [_name(file.name) for file in source.files if file.name not in filled]:
            said.append(
                f"There are fewer documents than files, as {counted(len(empty), 'file')} had no "
                f"text: {', '.join(empty[:5])}{', ...' * (len(empty) > 5)}."
            )
    return [*said, *(f"{note:.500}" for note in source.notes[:5])]


def _name(path: str) -> str:
    """A file's name is data too, and must not start a line of its own."""
    return encode(path[-150:])[1:-1]


def _sample(text: str, times: float = 1) -> str:
    most = int(_SAMPLE_SIZE * times)
    return text if len(text) <= most else f"{text[:most]}... ({len(text):,} characters)"
