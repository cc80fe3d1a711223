"""What a session notes down as it works, for its record. All of it is bounded."""

import os
import time
from collections import Counter
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from rlmc.ir.rows import Row
from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Fault, Reply, Request
from rlmc.models.forms import Form
from rlmc.models.forms.base import Parts
from rlmc.models.usage import Usage
from rlmc.records.format import ANSWERED, MOST_EXCHANGES, MOST_PLANS, MOST_ROWS, Attempt, Timeline
from rlmc.runtime.stats import Stats

if TYPE_CHECKING:
    from rlmc.runtime.executor import Sink
    from rlmc.runtime.run import Run

_TURNS = "conversation"  # the name for requests that no operator makes
_MOST_KEYS = 16_384
_EXCHANGES_ALIKE = 2  # of one operator, with one outcome
_SAMPLE, _SAMPLE_CHARACTERS = 32, 20_000


class Tally:
    """What an operator was asked about: a sample, and how much of it earlier runs had answered."""

    def __init__(self, stats: Stats) -> None:
        self.stats, self.names = stats, dict[str, None]()
        self.sample: list[tuple[Form, Parts]] = []
        self.recalled = 0
        """Distinct items that the cache had. It is estimated when there are many."""
        self._room, self._seen, self._one_in = _SAMPLE_CHARACTERS, set[bytes](), 1

    def add(self, form: Form, items: Sequence[Parts]) -> None:
        self.names[form.task.name] = None
        if self._room > 0 and len(self.sample) < 2 * _SAMPLE:
            for item in items[:: 1 + len(items) // _SAMPLE]:
                if self._room > 0:
                    self.sample.append((form, item))
                    self._room -= sum(map(len, item))

    def count(self, keys: Sequence[bytes], cached: Mapping[bytes, Row]) -> None:
        """Keys are hashes, so those below a bound are a fair sample of the distinct items."""
        new = self._below_bound(keys) - self._seen
        self.recalled += self._one_in * len(cached.keys() & new)
        self._seen |= new
        while len(self._seen) > _MOST_KEYS:
            self._one_in *= 2
            self._seen = self._below_bound(list(self._seen))

    def _below_bound(self, keys: Sequence[bytes]) -> set[bytes]:
        if self._one_in == 1:
            return set(keys)
        bound = (2**64 // self._one_in).to_bytes(8)
        return {key for key in keys if key < bound}


@dataclass
class Journal:
    wanted: bool = field(default_factory=lambda: os.environ.get("RLMC_RECORD") != "0")
    kind: str = "run"
    title: str = ""
    started: float = field(default_factory=time.time)
    timeline: Timeline = field(default_factory=Timeline)
    exchanges: list[tuple[Attempt, Request, Reply | Fault]] = field(default_factory=list)
    tallies: dict[int, Tally] = field(default_factory=dict)
    queries: list[tuple["Run", dict[str, list[Row]]]] = field(default_factory=list)
    """The first few, each with the first rows of its outputs."""
    query_count: int = 0
    endpoints: dict[Endpoint, None] = field(default_factory=dict)
    _origin: float = field(default_factory=time.monotonic)
    _alike: Counter[tuple[str, str]] = field(default_factory=Counter)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._origin

    def watching(self, run: "Run", sink: "Sink") -> "Sink":
        first: dict[str, list[Row]] = {name: [] for name in run.plan.dag.outputs}
        self.query_count += 1
        if self.wanted and len(self.queries) < MOST_PLANS:
            self.queries.append((run, first))

        def watch(name: str, rows: list[Row]) -> Awaitable[None]:
            first[name] += rows[: MOST_ROWS - len(first[name])]
            return sink(name, rows)

        return watch

    def asked(
        self,
        stats: Stats,
        form: Form,
        items: Sequence[Parts],
        keys: Sequence[bytes],
        cached: Mapping[bytes, Row],
    ) -> None:
        if self.wanted and items:
            self.endpoints[form.endpoint] = None
            tally = self.tallies[id(stats)] = self.tallies.get(id(stats)) or Tally(stats)
            tally.add(form, items)
            tally.count(keys, cached)

    def sent(
        self,
        stats: Stats,
        endpoint: Endpoint,
        request: Request,
        ending: Reply | Fault | None,
        sent_at: float,
        usage: Usage,
    ) -> None:
        """`ending` is None for a request that the run did not wait for."""
        if not self.wanted:
            return
        self.endpoints[endpoint] = None
        tally, start = self.tallies.get(id(stats)), sent_at - self._origin
        operator = ", ".join(tally.names) if tally else _TURNS
        attempt = Attempt(operator, _outcome(ending), start, self.elapsed - start, usage)
        self.timeline.add(attempt)
        alike = operator, attempt.outcome
        if ending and self._alike[alike] < _EXCHANGES_ALIKE:
            self._alike[alike] += 1
            self.exchanges.append((attempt, request, ending))
            del self.exchanges[MOST_EXCHANGES:]


def _outcome(ending: Reply | Fault | None) -> str:
    if isinstance(ending, Reply):
        return "refused" if ending.filtered else "cut off" if ending.cut_off else ANSWERED
    return ending.kind if ending else "abandoned"
