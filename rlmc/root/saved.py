"""The .rlm file: the code that produced an answer, as text under a line that gives its format."""

import os
import re
from collections.abc import Sequence, Set
from pathlib import Path

from rlmc.errors import Refused
from rlmc.root.code.slicing import slice_turns
from rlmc.temporary import atomic_write

FORMAT = 1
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
    path: Path, question: str, turns: Sequence[tuple[str, float]], tools: Set[str]
) -> list[str]:
    """Returns what the user should know about the file."""
    program = slice_turns(turns, tools)
    asked = [f"# {line}".rstrip() for line in f"Question: {question}".splitlines()]
    text = "\n".join([f"# rlmc program, format {FORMAT}", *asked, "", program.code, ""])
    try:
        with atomic_write(path) as file:
            file.write(text.replace("\0", " ").encode(errors="backslashreplace"))
    except OSError as error:  # the answer is still worth having
        return [f"Could not save {path}: {error.strerror}. The program was:\n{text}"]
    notes = []
    if not program.needs & {"P", "context", *tools}:
        notes.append(f"{path} does not read its input: the root model typed in what it had seen.")
    if names := ", ".join(program.gaps):
        notes.append(
            f"Check {path}: it lacks a statement that failed, but may have changed {names}."
        )
    return notes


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
