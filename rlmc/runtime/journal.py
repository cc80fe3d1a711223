"""What a session logs for its record. Its size does not grow with the rows."""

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
from rlmc.runtime.stats import Stats
from rlmc.runtime.timeline import ANSWERED, Attempt, Timeline

if TYPE_CHECKING:
    from rlmc.runtime.executor import Sink
    from rlmc.runtime.run import Run

MOST_PLANS, MOST_ROWS, MOST_EXCHANGES = 20, 20, 24
_MOST_KEYS = 16_384
_EXCHANGES_EACH = 2  # kept for each operator and outcome
_SAMPLE, _SAMPLE_CHARACTERS = 32, 20_000


class TaskLog:
    """The items that one task was given: a sample, and how many earlier runs had answered."""

    def __init__(self, form: Form) -> None:
        self.form, self.count, self.sample = form, 0, list[Parts]()
        self.recalled = 0
        """Distinct items that the cache had. It is estimated when there are many."""
        self._room, self._seen, self._one_in = _SAMPLE_CHARACTERS, set[bytes](), 1

    def add(self, items: Sequence[Parts]) -> None:
        self.count += len(items)
        for item in items[:: 1 + len(items) // _SAMPLE] if len(self.sample) < _SAMPLE else ():
            if self._room > 0:
                self.sample.append(item)
                self._room -= sum(map(len, item))

    def look_up(self, keys: Sequence[bytes], cached: Mapping[bytes, Row]) -> None:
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
class OperatorLog:
    """For one operator, which may have several tasks."""

    stats: Stats
    tasks: dict[str, TaskLog] = field(default_factory=dict)
    faults: int = 0
    wasted: Usage = field(default_factory=Usage)
    """On attempts that brought no reply."""

    @property
    def name(self) -> str:
        return ", ".join(dict.fromkeys(log.form.task.name for log in self.tasks.values()))


@dataclass
class Journal:
    wanted: bool = field(default_factory=lambda: os.environ.get("RLMC_RECORD") != "0")
    kind: str = "run"
    title: str = ""
    speaker: str = "turns"
    """The name for requests that no operator makes."""
    started: float = field(default_factory=time.time)
    timeline: Timeline = field(default_factory=Timeline)
    exchanges: list[tuple[Attempt, Request, Reply | Fault]] = field(default_factory=list)
    operators: dict[int, OperatorLog] = field(default_factory=dict)
    queries: list[tuple["Run", dict[str, list[Row]]]] = field(default_factory=list)
    """The first few, each with the first rows of its outputs."""
    query_count: int = 0
    endpoints: dict[Endpoint, None] = field(default_factory=dict)
    _origin: float = field(default_factory=time.monotonic)
    _exchange_counts: Counter[tuple[str, str]] = field(default_factory=Counter)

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
            tasks = self.operators.setdefault(id(stats), OperatorLog(stats)).tasks
            log = tasks[form.digest] = tasks.get(form.digest) or TaskLog(form)
            log.add(items)
            log.look_up(keys, cached)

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
        log, start = self.operators.get(id(stats)), sent_at - self._origin
        operator = log.name if log else self.speaker
        if log and not isinstance(ending, Reply):
            log.faults, log.wasted = log.faults + 1, log.wasted + usage
        attempt = Attempt(operator, _outcome(ending), start, self.elapsed - start, usage)
        self.timeline.add(attempt)
        kind = operator, attempt.outcome
        if ending and self._exchange_counts[kind] < _EXCHANGES_EACH:
            self._exchange_counts[kind] += 1
            self.exchanges.append((attempt, request, ending))
            del self.exchanges[MOST_EXCHANGES:]


def _outcome(ending: Reply | Fault | None) -> str:
    if isinstance(ending, Reply):
        return "refused" if ending.filtered else "cut off" if ending.cut_off else ANSWERED
    return ending.kind if ending else "abandoned"
