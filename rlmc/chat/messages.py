"""A conversation as a file of JSON lines, in the shape that chat APIs use."""

import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rlmc.errors import Refused
from rlmc.ir.rows import Row
from rlmc.ir.values import encode
from rlmc.sinks import open_writer
from rlmc.sources.document import Document
from rlmc.sources.file import File
from rlmc.sources.options import ReadOptions
from rlmc.sources.records import batched
from rlmc.sources.views import line_rows
from rlmc.store.entries import Entry, checked_id

FORMAT = 1
_ROLES = ("user", "assistant", "system", "developer", "tool")


def turn(speaker: object, text: object, id: object, where: str, time: Any = None) -> Entry:
    if not isinstance(speaker, str) or not isinstance(text, str):
        raise Refused(f"{where} needs a speaker and a text that are both strings.")
    time = datetime.now(UTC).isoformat(timespec="seconds") if time is None else time
    return Entry(checked_id(id, where), [text], {"speaker": speaker, "time": time}, label=speaker)


def row_of_turn(entry: Entry) -> Row:
    return {"id": entry.id, **entry.fields, "text": "".join(entry.blocks)}


def read_turns(path: Path) -> Iterator[Entry]:
    blocks = File(path, str(path), ReadOptions()).blocks()
    for row in line_rows(Document(str(path), blocks)):
        where = f"Line {row['line']} of {path}"
        try:
            value = json.loads(row["text"])
        except (ValueError, RecursionError) as error:
            raise Refused(f"{where} is not JSON ({error}). Write one message a line.") from None
        if isinstance(value, dict) and isinstance(value.get("messages"), list):
            value = value["messages"]
        for message in value if isinstance(value, list) else [value]:
            yield _turn_of(message, where)


def _turn_of(message: object, where: str) -> Entry:
    if not isinstance(message, dict):
        raise Refused(f'{where} is not a message, such as {{"role": "user", "content": "Hi"}}.')
    rest = dict(message)
    if rest.pop("rlmc_format", FORMAT) != FORMAT:
        raise Refused(f"{where} was exported by a newer rlmc. Upgrade rlmc to import it.")
    speaker = next((rest.pop(key) for key in ("speaker", "name", "role") if rest.get(key)), None)
    key = next((key for key in ("content", "text") if key in rest), None)
    if key is None or (speaker is None and "speaker" not in rest):
        raise Refused(f"{where} needs a 'role' or 'speaker', and a 'content' or 'text'.")
    blank = rest.pop("speaker", "")  # or it would overwrite the role or name that stands in for it
    speaker = blank if speaker is None else speaker
    content = rest.pop(key)
    if not isinstance(content, str):  # parts, or nothing but tool calls
        rest["content"], content = content, _text_of(content)
    if "text" in rest:
        rest["given_text"] = rest.pop("text")
    if rest.get("role") == _role(speaker):
        del rest["role"]
    id = rest.pop("id", None)
    entry = turn(speaker, content, id, where, time=rest.pop("time", None))
    entry.fields.update(rest)
    return entry


def _text_of(content: Any) -> str:
    if not isinstance(content, list):
        return "" if content is None else encode(content)
    parts = (part.get("text") if isinstance(part, dict) else part for part in content)
    return "\n".join(part for part in parts if isinstance(part, str))


def write_turns(turns: Iterable[Row], path: Path) -> None:
    if path.suffix.lower() != ".jsonl":
        raise Refused(f"Messages are written as JSON lines, so {path} should end in .jsonl.")
    with open_writer(path, {}) as writer:
        for batch in batched(map(_message_of, turns)):
            writer.write(batch)


def _message_of(row: Row) -> Row:
    rest = dict(row)
    speaker, text = rest.pop("speaker"), rest.pop("text")
    named = {} if speaker in _ROLES and "role" not in rest else {"speaker": speaker}
    return {"role": _role(speaker), **named, "content": text, **rest, "rlmc_format": FORMAT}


def _role(speaker: object) -> str:
    return speaker if isinstance(speaker, str) and speaker in _ROLES else "user"
