"""The .rlm file: the code that produced an answer, as text under a line that gives its format."""

import functools
import os
import re
from collections.abc import Mapping, Set
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from rlmc.errors import Error, Refused
from rlmc.root.code.slicing import slice_turns
from rlmc.root.hardcoded import hardcoded_values
from rlmc.root.transcript import Transcript
from rlmc.sources.source import Source
from rlmc.temporary import atomic_write

FORMAT = 1
_SAMPLED_LINES, _SAMPLED_SIZE, _RARE_SHARE = 20_000, 2000, 0.02
_HEADER = re.compile(r"\s*#\s*rlmc program, format (\d{1,9})\b")


def check_place(path: str | os.PathLike[str]) -> Path:
    """Refuse now what would otherwise fail after the money is spent."""
    path = _named(path)
    if path.suffix != ".rlm":
        raise Refused(
            f"Cannot save to {path}: the name must end in .rlm, which marks sandbox code."
        )
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise Refused(f"Cannot save to {path}: name a file in a folder that you can write to.")
    return path


def save(
    path: Path,
    transcript: Transcript,
    tools: Set[str],
    inputs: Mapping[str, Source],
    first_turn: int = 0,
) -> list[str]:
    """Returns what the user should know. Turns before `first_turn` ran on another input."""
    program = slice_turns([(turn.code, turn.reached) for turn in transcript.turns], tools)
    question = transcript.question
    asked = [f"# {line}".rstrip() for line in f"Question: {question}".splitlines() if question]
    text = "\n".join([f"# rlmc program, format {FORMAT}", *asked, "", program.code, ""])
    try:
        with atomic_write(path) as file:
            file.write(text.replace("\0", " ").encode(errors="backslashreplace"))
    except OSError as error:  # the answer is still worth having
        return [f"Could not save {path}: {error.strerror}. The program was:\n{text}"]
    notes = []
    if not program.needs & {"P", "context", *tools}:
        notes.append(f"{path} does not read its input: the root model typed in what it had seen.")
    elif copied := _hardcoded(program.code, transcript, inputs):
        notes.append(
            f"{path} may be wrong on other data. The root model copied these into it from what it "
            f"had seen of this input: {', '.join(copied[:8])}{', ...' * (len(copied) > 8)}."
        )
    if program.first_reader < first_turn:
        notes.append(f"Check {path}: part of it ran on an earlier input, but it will get only one.")
    if names := ", ".join(program.gaps):
        notes.append(
            f"Check {path}: it lacks a statement that failed, but may have changed {names}."
        )
    return notes


def _hardcoded(code: str, transcript: Transcript, inputs: Mapping[str, Source]) -> list[str]:
    @functools.cache
    def lines() -> list[str]:
        rows = (islice(source.lines().read(), _SAMPLED_LINES) for source in inputs.values())
        return [(row["text"] or "")[:_SAMPLED_SIZE] for row in chain.from_iterable(rows)]

    def is_rare(word: str) -> bool:
        with suppress(Error):
            found = sum(word in line for line in lines())
            is_there = found or len(lines()) >= _SAMPLED_LINES
            return bool(is_there) and found <= max(2, _RARE_SHARE * len(lines()))
        return False

    seen = "\n".join([transcript.shape, *(turn.output for turn in transcript.turns[:-1])])
    return hardcoded_values(code, transcript.question, seen, is_rare)


def load(path: str | os.PathLike[str]) -> str:
    """The whole text, so that errors have the file's own line numbers."""
    try:
        raw = _named(path).read_bytes()
        wide = raw.startswith((b"\xff\xfe", b"\xfe\xff"))
        text = re.sub(r"\r\n?", "\n", raw.decode("utf-16" if wide else "utf-8-sig"))
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Refused(f"Cannot read {path}: it is not UTF-8 text. Save it as UTF-8.") from None
    if not (header := _HEADER.match(text)):
        raise Refused(f"{path} must start with the line: # rlmc program, format {FORMAT}")
    if int(header[1]) > FORMAT:
        raise Refused(f"{path} has format {header[1]}, and this rlmc reads {FORMAT}. Upgrade rlmc.")
    return text


def _named(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise Refused(f"A saved program is named by the path of a .rlm file, not by {path!r:.60}.")
    return Path(path).expanduser()
