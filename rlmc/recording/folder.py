"""A cache folder's records. Each is a file of three lines: its format, a summary and the rest."""

import contextlib
import json
import logging
import os
import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from rlmc.errors import Refused
from rlmc.recording.format import VERSION, Record, Summary
from rlmc.recording.trimming import as_lines
from rlmc.temporary import atomic_write

T = TypeVar("T")

KEPT = 100  # of each kind, so that a long chat does not push out the runs
_NAME = re.compile(r"([a-z]+)-([0-9a-f]{8})\.jsonl")


class RecordFolder:
    def __init__(self, cache: Path) -> None:
        self.path = cache / "runs"

    def write(self, record: Record, secrets: Iterable[str]) -> None:
        """A reader sees the old record or the new one, and only its owner can read either."""
        summary, lines = record.summary, as_lines(record, secrets)
        self.path.mkdir(parents=True, exist_ok=True)
        path = self.path / f"{summary.kind}-{summary.id}.jsonl"
        with atomic_write(path, mode=0o600, durable=False) as file:
            file.write("\n".join([json.dumps({"rlmc_record": VERSION}), *lines, ""]).encode())
        os.utime(path, ns=(time.time_ns(),) * 2)  # the system's own stamps are too coarse
        if len(alike := self._names(summary.kind)) > KEPT:
            self._delete(self._newest_first(alike)[KEPT:])

    def summaries(self) -> Iterator[Summary]:
        """The last to be written comes first. A record that cannot be read gets a notice."""
        for name in self._newest_first(self._names()):
            try:
                yield self._read(name, Summary)
            except Refused as refusal:
                logging.getLogger("rlmc").warning(str(refusal))

    def read(self, run: str | None) -> Record:
        """The record whose id starts with `run`, or else the latest."""
        names = self._newest_first(self._names())
        if not names:
            raise Refused(f"No run is recorded in {self.path}. Give the run's own --cache DIR.")
        found = [n for n in names if n.partition("-")[2].startswith(run)] if run else names[:1]
        if len(found) != 1:
            count = "More than one run" if found else "No run"
            raise Refused(f"{count} has an id that starts with {run!r}. `rlmc runs` lists them.")
        return self._read(found[0], Record)

    def clear(self) -> int:
        self._delete(names := self._names())
        return len(names)

    def _read(self, name: str, part: type[T]) -> T:
        import pydantic

        path = self.path / name
        try:
            with path.open(encoding="utf-8-sig") as file:
                if (version := _parse(file.readline())["rlmc_record"]) > VERSION:
                    raise Refused(
                        f"The record {path} has format {version}, and this rlmc reads up to "
                        f"{VERSION}. Upgrade rlmc."
                    )
                found = _parse(file.readline())
                if part is Record:
                    found = {**_parse(file.readline()), "summary": found}
            return pydantic.TypeAdapter(part).validate_python(found)
        except OSError as error:
            raise Refused(f"The record {path} cannot be read: {error.strerror}.") from None
        except (ValueError, KeyError, TypeError):
            raise Refused(f"The record {path} is damaged. Delete it.") from None

    def _names(self, kind: str = "") -> list[str]:
        names = os.listdir(self.path) if self.path.is_dir() else []
        return [name for name in names if name.startswith(kind) and _NAME.fullmatch(name)]

    def _newest_first(self, names: Iterable[str]) -> list[str]:
        written = {}
        for name in names:
            with contextlib.suppress(FileNotFoundError):  # another process has pruned it
                written[name] = os.stat(os.path.join(self.path, name)).st_mtime_ns
        return sorted(written, key=written.__getitem__, reverse=True)

    def _delete(self, names: Iterable[str]) -> None:
        for name in names:
            (self.path / name).unlink(missing_ok=True)


def _parse(line: str) -> Any:
    """No record holds NaN or Infinity, so `int` is there to turn them down."""
    return json.loads(line, parse_constant=int)
