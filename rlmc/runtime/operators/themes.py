"""cluster_llm: find themes in a sample, label every row, and look again at what fell to "other".

Each step is a reduce or a map on a lane. How many steps there are depends on the answers, which a
plan cannot say, so this operator takes them in turn.
"""

import asyncio
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rlmc.ir import nodes
from rlmc.ir.rows import Row
from rlmc.ir.themes import MEANING, MOST_THEMES, OTHER, THEME, Theme, labelling, proposing
from rlmc.models.forms.base import Parts
from rlmc.phrases import counted
from rlmc.planner.encoders import encoder
from rlmc.planner.themes import FURTHER_ROWS, LAST_LOOKS, TRIAL_LOOKS, TRIAL_ROWS, look_at, varied
from rlmc.runtime.lanes.lane import Lane
from rlmc.runtime.outcomes import Batch, Failure, Missing, Outcome, Stopped, Stream, Unanswered
from rlmc.runtime.run import Run, consume, missing, operate
from rlmc.runtime.spool import SpilledList
from rlmc.runtime.streams import flow
from rlmc.statistics.seeds import generator

if TYPE_CHECKING:
    from rlmc.statistics.thresholds import Array

# A row's state is one of these, or the number of its theme.
_PENDING, _OTHER, _NO_ANSWER, _FAILED = -1, -2, -3, -4
_WINDOW_ROWS, _WINDOW_CHARACTERS = 5000, 4_000_000
_CANDIDATES = 2 * FURTHER_ROWS  # drawn at random, from which a look takes the most varied
_MOST_HALVINGS = 3


@operate.register
async def cluster_llm(node: nodes.Themes, run: Run, rows: Stream) -> Stream:
    search = _Search(node, run)
    search.gaps += await consume(rows, search.add)
    if not any(isinstance(gap, Stopped) for gap in search.gaps):
        await search.label_all()
    yield search.gaps  # ahead of the rows, since any of them could have changed the themes
    async for batch in flow(search.certain_rows()):
        yield batch


class _Search:
    def __init__(self, node: nodes.Themes, run: Run) -> None:
        import numpy as np

        self.gaps: list[Missing] = []
        self._node, self._run, self._task = node, run, node.task
        self._rows, self._characters = SpilledList(run.spool()), 0
        self._encode = run.noting_skips(
            encoder(node.task.inputs, run.schema(node.child)),
            f"Some rows have None for {' and '.join(node.task.inputs)}. {node.task.name} is not "
            "asked about them, and their theme is None.",
        )
        self._themes: dict[str, str] = {}
        self._states = np.empty(0, np.int16)
        self._shown = np.empty(0, bool)
        """The rows that a look at "other" has seen."""
        self._rng = generator(run.session.sampling.seed, "themes")
        self._proposer = run.lane(node, proposing(node.task))
        self._labellers: dict[int, Lane] = {}
        self._is_stuck = False

    def add(self, batch: Batch) -> None:
        self._rows.add(batch)
        self._characters += sum(len(self._encode(row) or "") for row in batch)

    async def label_all(self) -> None:
        import numpy as np

        size = self._rows.size
        self._states, self._shown = np.full(size, _PENDING, np.int16), np.zeros(size, bool)
        if not self._characters:
            self._states[:] = _NO_ANSWER
            return
        await self._look(np.arange(size), is_first=True)
        if not self._is_stuck:
            await self._settle(np.sort(self._drawn(np.arange(size), TRIAL_ROWS)), TRIAL_LOOKS)
        if not self._is_stuck:
            await self._settle(np.arange(size), LAST_LOOKS)
        if self._themes and not self._is_stuck:
            said = ", ".join(f"{name} ({meaning})" for name, meaning in self._themes.items())
            self._run.note(f"{self._task.name} found {counted(len(self._themes), 'theme')}: {said}")

    def certain_rows(self) -> Iterator[Row]:
        """A row's theme stands whatever is found later. "other" does not, while there is room."""
        is_whole = all(gap.tolerated for gap in self.gaps)
        names: dict[int, str | None] = {**dict(enumerate(self._themes)), _NO_ANSWER: None}
        if is_whole or self._is_full:
            names[_OTHER] = "other"
        elif _OTHER in self._states:
            self._run.note_withheld(self._node, '"other"')
        added = {state: {THEME: name} for state, name in names.items()}
        if MEANING in self._run.schema(self._node):
            for columns in added.values():
                columns[MEANING] = (self._themes | OTHER).get(columns[THEME] or "")
        # There are no states if the run stopped before any labelling.
        states = zip(self._rows, map(int, self._states), strict=False)
        return (row | added[state] for row, state in states if state in added)

    @property
    def _is_full(self) -> bool:
        return len(self._themes) >= (self._node.k or MOST_THEMES)

    async def _settle(self, scope: "Array", looks: int) -> None:
        """Label these rows, and look among their "other" until that brings nothing."""
        await self._label(scope[self._states[scope] == _PENDING])
        fruitless = 0
        for _ in range(looks):
            unseen = scope[(self._states[scope] == _OTHER) & ~self._shown[scope]]
            if self._is_stuck or self._is_full or not len(unseen) or fruitless >= FURTHER_ROWS:
                return
            before = len(self._themes)
            fruitless += await self._look(unseen)
            if len(self._themes) > before:
                self._states[self._states == _OTHER], fruitless = _PENDING, 0
                await self._label(scope[self._states[scope] == _PENDING])

    async def _look(self, among: "Array", is_first: bool = False) -> int:
        """Add the themes of some of these rows. Returns how many were shown."""
        drawn, texts = self._drawn(among, len(among)), dict[str, list[int]]()
        room = _WINDOW_CHARACTERS
        for count, (at, row) in enumerate(zip(drawn, self._rows.at(drawn), strict=True)):
            if text := self._encode(row):
                room -= 0 if text in texts else len(text)
                texts.setdefault(text, []).append(at)
            if texts and (len(texts) == _CANDIDATES or room < 0 or count > 20 * _CANDIDATES):
                break
        k, form = self._node.k, self._proposer.form
        item = await asyncio.to_thread(
            lambda: look_at(varied(texts), self._characters, self._themes, k, form, is_first)
        )
        outcome = await self._propose(item)
        if isinstance(outcome, dict):
            self._adopt(outcome["themes"])
        elif isinstance(outcome, Stopped):
            self._stop(outcome)
        else:
            self.gaps.append(Failure({}, self._task.name, f"finding themes: {outcome.error}"))
            self._is_stuck = is_first  # with some themes, the other rows can still be labelled
        self._shown[[at for text in item[1:] for at in texts[text]]] = not is_first
        return len(item) - 1

    async def _propose(self, item: Parts, halvings: int = _MOST_HALVINGS) -> Outcome:
        """A sample that is too long, or that has a row which is refused, is tried in halves."""
        [outcome] = await self._proposer.ask([item])
        look, *rows = item
        middle = len(rows) // 2
        for half in (rows[:middle], rows[middle:]) if middle and halvings else ():
            if isinstance(outcome, Unanswered) and outcome.cause not in ("unreadable", "lost"):
                outcome = await self._propose((look, *half), halvings - 1)
        return outcome

    def _adopt(self, proposed: list[Theme]) -> None:
        for theme in proposed:
            name, meaning = (" ".join(text.split()) for text in (theme["name"], theme["meaning"]))
            taken = map(str.casefold, self._themes | OTHER)
            if not self._is_full and name.casefold() not in taken:
                self._themes[name] = meaning

    async def _label(self, positions: "Array") -> None:
        window: list[tuple[int, Row, str]] = []
        size = 0
        for at, row in zip(positions, self._rows.at(positions), strict=True):
            if not (text := self._encode(row)):
                self._states[at] = _NO_ANSWER
            elif not self._themes:
                self._states[at] = _OTHER
            else:
                window.append((at, row, text))
                size += len(text)
            if len(window) == _WINDOW_ROWS or size > _WINDOW_CHARACTERS:
                await self._ask(window)
                window, size = [], 0
            if self._is_stuck:
                return
        await self._ask(window)

    async def _ask(self, window: list[tuple[int, Row, str]]) -> None:
        if (count := len(self._themes)) not in self._labellers:
            self._labellers[count] = self._run.lane(self._node, labelling(self._task, self._themes))
        outcomes = await self._labellers[count].ask([(text,) for _, _, text in window])
        numbers = {name: number for number, name in enumerate(self._themes)}
        for (at, row, _), outcome in zip(window, outcomes, strict=True):
            if isinstance(outcome, dict):
                self._states[at] = numbers.get(outcome[THEME], _OTHER)
            elif isinstance(outcome, Stopped):
                self._stop(outcome)
            else:
                self.gaps.append(missing(row, self._task, outcome))
                self._states[at] = _NO_ANSWER if self._task.on_error == "null" else _FAILED

    def _stop(self, stopped: Stopped) -> None:
        self.gaps += [] if self._is_stuck else [stopped]
        self._is_stuck = True

    def _drawn(self, among: "Array", count: int) -> "Array":
        return self._rng.permutation(among)[:count]
