"""Cut a request's messages into texts and pictures, each picture straight after its row's id."""

import re
from collections.abc import Mapping, Sequence

from rlmc.models.exchange import MARK, Request

_ROW = re.compile(r"([LR]?\d+) (.*)")
_RULE = "Each picture follows the id of the row that it belongs to."


def in_parts(request: Request) -> list[tuple[str, list[str | bytes]]]:
    """Each message's role, and its texts and JPEGs in order."""
    data = {picture.mark: picture.jpeg for picture in request.pictures}
    if not data:
        return [(role, [text]) for role, text in request.messages]
    turns: list[tuple[str, list[str | bytes]]] = []
    given: list[str | bytes] = []  # a system message can hold no picture, so the next one does
    for role, text in request.messages:
        if role == "system":
            text, given = _with_references(text, data, "given picture {}", "Given picture {}")
            turns.append((role, [f"{text}\n{_RULE}"]))
        else:
            parts = [part for line in text.split("\n") for part in _line(line, data)]
            turns.append((role, _merged([*given, *parts])))
            given = []
    return turns


def _line(line: str, data: Mapping[str, bytes]) -> list[str | bytes]:
    row, count = _ROW.fullmatch(line), sum(mark in data for mark in MARK.findall(line))
    if row and count == 1 and row[2][1:-1] in data:
        return [row[1], data[row[2][1:-1]]]
    if row and count == 1:
        text, parts = _with_references(line, data, "its picture", row[1])
    else:
        label = f"Picture {{}} of {row[1]}" if row else "Picture {}"
        text, parts = _with_references(line, data, "picture {}", label)
    return [*parts, text]


def _with_references(
    text: str, data: Mapping[str, bytes], reference: str, label: str
) -> tuple[str, list[str | bytes]]:
    """The text with references to its pictures, and those pictures, each after its label."""
    parts: list[str | bytes] = []

    def refer(match: re.Match[str]) -> str:
        if match[0] not in data:
            return match[0]
        number = len(parts) // 2 + 1
        parts.extend([label.format(number), data[match[0]]])
        return f"({reference.format(number)})"

    return MARK.sub(refer, text), parts


def _merged(parts: Sequence[str | bytes]) -> list[str | bytes]:
    """Neighbouring lines as one text. Providers reject a text part that is blank."""
    joined: list[str | bytes] = []
    for part in parts:
        if isinstance(part, str) and joined and isinstance(joined[-1], str):
            joined[-1] += f"\n{part}"
        else:
            joined.append(f"\n{part}" if isinstance(part, str) and joined else part)
    return [part for part in joined if part.strip()] or [" "]
