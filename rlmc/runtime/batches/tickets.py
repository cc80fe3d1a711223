"""A ticket is what a later process needs to pick a job up. It is saved before the job starts.

It holds the rows that were sent, until their answers are in the cache, and never a key.
"""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from rlmc.errors import Refused
from rlmc.models.batches.base import Submission
from rlmc.models.forms.base import Parts
from rlmc.models.usage import Usage
from rlmc.temporary import atomic_write

if TYPE_CHECKING:
    from filelock import BaseFileLock

VERSION = 1
_KEPT_SECONDS = 45 * 86_400  # no provider keeps results for so long


@dataclass(frozen=True)
class JobRequest:
    """One request of a job."""

    task: str
    """Its form's digest."""
    items: list[Parts]
    limit: int
    worst: Usage


@dataclass(eq=False)
class Ticket:
    submission: Submission
    run: str
    """Stands for the program and its input, so it is the same when a command is repeated."""
    operators: str
    model: dict[str, str | None]
    """Its `name`, `address` and `api_key_env`, and a hash of its `identity`."""
    unread: dict[str, JobRequest]
    """The requests whose results are not in the cache yet, by id."""
    job: str | None = None
    """The provider's id, once it is known."""
    spent: Usage = field(default_factory=Usage)
    """On the requests that have been read."""

    @property
    def label(self) -> str:
        return self.job or self.submission.name

    @property
    def worst(self) -> Usage:
        return sum((entry.worst for entry in self.unread.values()), Usage())


class Tickets:
    """The folder of tickets. Only the process that holds a run's lock may change that run's."""

    def __init__(self, cache: Path) -> None:
        self.path = cache / "batches"

    def __iter__(self) -> Iterator[Ticket]:
        return self.of("*")

    def of(self, run: str) -> Iterator[Ticket]:
        for file in sorted(self.path.glob(f"{run}.*.json")):
            with suppress(FileNotFoundError):  # its run has just ended
                if file.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    file.unlink()
                else:
                    yield _read(file)

    def runs(self) -> set[str]:
        return {file.name.partition(".")[0] for file in self.path.glob("*.json")}

    def lock(self, run: str) -> "BaseFileLock | None":
        """None if another holds it. The system frees it however its process ends."""
        from filelock import FileLock, Timeout  # it is slow to import, and few runs need it

        self.path.mkdir(0o700, parents=True, exist_ok=True)
        lock = FileLock(self.path / f"{run}.lock", thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
        return lock

    def save(self, ticket: Ticket) -> None:
        unread = {
            name: [entry.task, entry.items, entry.limit, astuple(entry.worst)]
            for name, entry in ticket.unread.items()
        }
        plain = {"submission": asdict(ticket.submission), "spent": astuple(ticket.spent)}
        fields = {"version": VERSION, **vars(ticket), **plain, "unread": unread}
        with atomic_write(self._file(ticket), 0o600) as file:
            file.write(json.dumps(fields).encode())

    def is_unchanged(self, ticket: Ticket) -> bool:
        """Whether no process has read any of its results, or found its job, since it was loaded."""
        if not (file := self._file(ticket)).exists():
            return False
        saved = _read(file)
        return (saved.job, len(saved.unread)) == (ticket.job, len(ticket.unread))

    def delete(self, ticket: Ticket) -> None:
        self._file(ticket).unlink(missing_ok=True)

    def _file(self, ticket: Ticket) -> Path:
        return self.path / f"{ticket.run}.{ticket.submission.name}.json"


def _read(file: Path) -> Ticket:
    try:
        fields = json.loads(file.read_bytes())
        if (version := fields.pop("version")) > VERSION:
            raise Refused(
                f"The batch ticket {file} has format {version}, and this rlmc reads up to "
                f"{VERSION}. Upgrade rlmc, or choose another folder with --cache."
            )
        fields["submission"] = Submission(**fields["submission"])
        fields["spent"] = Usage(*fields["spent"])
        fields["unread"] = {
            name: JobRequest(task, list(map(tuple, items)), limit, Usage(*worst))
            for name, (task, items, limit, worst) in fields["unread"].items()
        }
        return Ticket(**fields)
    except Refused:
        raise
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Refused(
            f"The batch ticket {file} is damaged, and its job may still be running. Look for the "
            "job in the provider's console, then delete the file."
        ) from None
