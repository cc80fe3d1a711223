"""Look at what a cache folder holds, or clear it: answers, records of runs and batch jobs."""

import shutil
from collections.abc import Sequence
from contextlib import closing
from datetime import date, datetime
from typing import Any

from rlmc.errors import Refused, unknown
from rlmc.home import OCR_FOLDER, QUERIES_FOLDER, cache_folder
from rlmc.recording.folder import RecordFolder
from rlmc.runtime import loop
from rlmc.runtime.batches.lookup import look_up
from rlmc.runtime.batches.tickets import Ticket, Tickets
from rlmc.runtime.cache import FILE, Cache


class CacheFolder:
    def __init__(self, given: str | None) -> None:
        self.path = cache_folder(given)
        self.answers_file = self.path / FILE
        self.records, self.tickets = RecordFolder(self.path), Tickets(self.path)

    def answers_size(self) -> int:
        return sum(file.stat().st_size for file in self.path.glob(f"{FILE}*"))

    def answers_by_model(self) -> list[dict[str, Any]]:
        with self._cache() as cache:
            return [
                {"model": h.model, "answers": h.answers, "newest": date.fromtimestamp(h.newest)}
                for h in cache.holdings()
            ]

    def clear_answers(self, model: str | None, before: float) -> int:
        """With the last answer go the other things that hold the user's text."""
        with self._cache() as cache:
            cleared = cache.clear(model, before)
            for folder in () if cache.holdings() else (OCR_FOLDER, QUERIES_FOLDER):
                shutil.rmtree(self.path / folder, ignore_errors=True)
        return cleared

    def waiting_jobs(self, labels: Sequence[str]) -> list[Ticket]:
        """Those with these labels, or else all, oldest first."""
        waiting = sorted((t for t in self.tickets if t.unread), key=lambda t: t.submission.time)
        known = [ticket.label for ticket in waiting]
        for label in labels:
            if label not in known:
                raise Refused(unknown("batch job", label, known))
        return [ticket for ticket in waiting if ticket.label in (labels or known)]

    def look_up_job(self, ticket: Ticket, api_key_env: str | None, cancel: bool) -> dict[str, Any]:
        return _described(ticket, *loop.start(look_up(ticket, api_key_env, cancel)).result())

    def forget_job(self, ticket: Ticket) -> dict[str, Any]:
        if not (lock := self.tickets.lock(ticket.run)):
            return _described(ticket, "in use", None, "A run is waiting for it. Stop that first.")
        self.tickets.delete(ticket)
        lock.release()
        return _described(ticket, "forgotten", None, None)

    def _cache(self) -> "closing[Cache]":
        """Looking must not create a cache."""
        return closing(Cache(self.path if self.answers_file.exists() else None))


def _described(ticket: Ticket, state: str, done: int | None, error: str | None) -> dict[str, Any]:
    submitted = datetime.fromtimestamp(ticket.submission.time).astimezone()
    return {
        "job": ticket.label,
        "model": ticket.model["name"],
        "operators": ticket.operators,
        "submitted": submitted.isoformat(timespec="seconds"),
        "state": state,
        "done": done,
        "requests": ticket.submission.requests,
        "most_usd": ticket.worst.usd,
        "error": error,
    }
