"""Pick up the jobs that an earlier process left.

Requests are recognised by their rows, since packs and limits may differ from one run to the next.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from rlmc.models.endpoint import Endpoint
from rlmc.models.forms.base import Parts, unordered
from rlmc.models.usage import Usage
from rlmc.runtime.batches import jobs
from rlmc.runtime.batches.jobs import Job
from rlmc.runtime.batches.ledger import BatchLedger
from rlmc.runtime.batches.tickets import JobRequest, Ticket, Tickets


@dataclass(frozen=True)
class Claim:
    """A request of an earlier process, which this one will read. Its worst case is reserved."""

    job: Job
    name: str
    entry: JobRequest


class EarlierJobs:
    def __init__(
        self, tickets: Tickets, ledger: BatchLedger, follow: Callable[[Ticket, Endpoint], Job]
    ) -> None:
        self._tickets, self._ledger, self._follow = tickets, ledger, follow
        self.locks = ExitStack()
        self.own: list[Ticket] = []
        """The tickets of this same run."""
        self._locked: set[str] = set()
        self._jobs: dict[Ticket, Job] = {}
        self._places: dict[str, dict[Parts, tuple[Ticket, str]]] = defaultdict(dict)
        self._reserved: dict[tuple[Ticket, str], Usage] = {}
        self._carried: dict[tuple[Ticket, str], Usage] = {}
        self._claimed: set[tuple[Ticket, str]] = set()
        self._taken: set[Ticket] = set()
        """Those that another process picked up first."""

    def lock(self, run: str) -> bool:
        if run not in self._locked and (lock := self._tickets.lock(run)):
            self.locks.callback(lock.release)
            self._locked.add(run)
        return run in self._locked

    async def wait_for_lock(self, run: str) -> None:
        while not self.lock(run):
            await asyncio.sleep(jobs.FIRST_POLL)

    def load(self, run: str, endpoints: dict[str, Endpoint]) -> None:
        """This run's own jobs count against its caps at once, and another's as they are used."""
        for other in sorted(self._tickets.runs() - {run}):
            if lock := self._tickets.lock(other):  # or its process is still there to read them
                lock.release()
                for ticket in self._tickets.of(other):
                    if ticket.model["identity"] in endpoints:
                        self._index(ticket)
        self.own = list(self._tickets.of(run))
        for ticket in self.own:
            self._ledger.carry(ticket.spent)
            if ticket.unread and (endpoint := endpoints.get(ticket.model["identity"] or "")):
                self._index(ticket)
                self._jobs[ticket] = self._follow(ticket, endpoint)
                for name, entry in ticket.unread.items():
                    self._reserved[ticket, name] = self._ledger.commit(entry.worst)

    def has(self, task: str) -> bool:
        return task in self._places

    def claim(self, task: str, item: Parts, symmetric: bool, endpoint: Endpoint) -> Claim | None:
        """The request that holds this item, unless it has been claimed already."""
        places = self._places[task]
        place = places.get(item) or (places.get(unordered(item)) if symmetric else None)
        if not place or place in self._claimed or place[0] in self._taken:
            return None
        ticket, name = place
        self._claimed.add(place)
        if ticket not in self._jobs:
            if not (self.lock(ticket.run) and self._tickets.is_unchanged(ticket)):
                self._taken.add(ticket)
                return None
            self._jobs[ticket] = self._follow(ticket, endpoint)
        entry = ticket.unread[name]
        if not self._reserved.pop(place, None):
            self._ledger.carry(self._carried.pop(place, Usage()) * -1)
            self._ledger.commit(entry.worst)
        return Claim(self._jobs[ticket], name, entry)

    def settle_unclaimed(self, at_worst: bool = False) -> None:
        """What no operator has asked for was still paid for, and must not hold up the rest."""
        for place in list(self._reserved):
            job = self._jobs[place[0]]
            if job.ended.is_set() or at_worst:
                worst = self._reserved.pop(place)
                self._carried[place] = job.cost(place[1]) if job.ended.is_set() else worst
                self._ledger.carry(self._carried[place])
                self._ledger.settle(worst, Usage())

    def _index(self, ticket: Ticket) -> None:
        for name, entry in ticket.unread.items():
            places = self._places[entry.task]
            places |= dict.fromkeys(entry.items, (ticket, name))
            for pair in (item for item in entry.items if len(item) == 2):
                places.setdefault(unordered(pair), (ticket, name))
