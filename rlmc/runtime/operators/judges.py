"""Ways to find a left row's partners with a model: all of them, any one, or the best."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import islice
from operator import itemgetter

from rlmc.ir import nodes
from rlmc.ir.columns import prefixed
from rlmc.ir.rows import Row
from rlmc.models.forms.base import Parts
from rlmc.models.forms.choices import ChoiceForm
from rlmc.models.forms.pairs import PROBE_ROWS
from rlmc.planner import rounds
from rlmc.runtime.operators.partners import Partners, Side
from rlmc.runtime.outcomes import Missing, Outcome, Stopped
from rlmc.runtime.run import Run, missing

_PILOT_ROWS = 32
# So few pairs cost less to ask at once than a second round's instructions would.
_FEW_PAIRS = 10 * PROBE_ROWS**2


@dataclass(eq=False)
class LeftRow:
    row: Row
    text: str
    """What a model is sent for it. Empty if it is blank, and so matches nothing."""
    others: list[Side] = field(default_factory=list)
    """The right rows that it could be paired with: candidates nearest first, or else in order."""
    gaps: list[Missing] = field(default_factory=list)
    matches: list[Side] = field(default_factory=list)
    lacks_others: bool = False
    """Whether a right row that is missing could have been among the others."""

    confirmed: list[Side] = field(default_factory=list)
    """The right rows that corrections pair it with. No corrected one is among `others`."""
    denied: list[Side] = field(default_factory=list)

    def correct(self, verdicts: Mapping[str, bool]) -> None:
        others, self.others = self.others, []
        places = {None: self.others, True: self.confirmed, False: self.denied}
        for other in others:
            places[verdicts.get(other[1] or "")].append(other)

    def verdicts(self) -> dict[str, bool]:
        """By the right rows' texts, once it is decided."""
        found = {text or "": False for _, text, _ in [*self.others, *self.denied]}
        return found | {text or "": True for _, text, _ in self.matches}

    @property
    def is_certain(self) -> bool:
        return not (self.gaps or self.lacks_others)

    def in_order(self) -> list[Side]:
        return sorted(self.others, key=itemgetter(2))

    def options(self) -> list[str]:
        return list(dict.fromkeys([text for _, text, _ in self.others if text]))

    def first_with(self, text: str) -> Side:
        return next(other for other in self.others if other[1] == text)


class Judge(ABC):
    def __init__(self, node: nodes.JoinLLM, run: Run, partners: Partners) -> None:
        self.lane = run.lane(node, node.question, node.symmetric)
        self._node, self._run, self._partners = node, run, partners

    async def decide(self, rows: Sequence[LeftRow]) -> None:
        """Give each row its matches, and a gap for each answer that it needs and lacks."""
        for row in rows:
            row.lacks_others = not self._partners.are_known(row.row)
        takes_all = self._node.kind.pairs and not self._node.best
        await self._ask([row for row in rows if row.others and (takes_all or not row.confirmed)])
        for row in (row for row in rows if row.confirmed):
            matches = sorted([*row.matches, *row.confirmed], key=itemgetter(2))
            row.matches, row.gaps = (matches, row.gaps) if takes_all else (matches[:1], [])
        if observer := self._run.observer:
            for row in rows:
                observer.paired(self._node, row.text, row.verdicts(), row.is_certain)

    @abstractmethod
    async def _ask(self, rows: Sequence[LeftRow]) -> None: ...

    def _lack(self, row: LeftRow, other: Row, outcome: Outcome) -> None:
        """One `Stopped` is enough for a row."""
        if not (isinstance(outcome, Stopped) and row.gaps and type(row.gaps[-1]) is Stopped):
            row.gaps.append(missing(prefixed("left", row.row) | other, self._node.task, outcome))


def judge_for(node: nodes.JoinLLM, run: Run, partners: Partners) -> Judge:
    judge = BestMatch if node.best else AllMatches if node.kind.pairs else AnyMatch
    return judge(node, run, partners)


class AllMatches(Judge):
    async def _ask(self, rows: Sequence[LeftRow]) -> None:
        pairs = [(row, other) for row in rows for other in row.in_order()]
        outcomes = await self.lane.ask([(row.text, other[1] or "") for row, other in pairs])
        for (row, other), outcome in zip(pairs, outcomes, strict=True):
            if not isinstance(outcome, dict):
                self._lack(row, other[0], outcome)
            elif outcome["match"]:
                row.matches.append(other)


class AnyMatch(Judge):
    """Asks in rounds, and a row that has a match takes no part in the later ones."""

    def __init__(self, node: nodes.JoinLLM, run: Run, partners: Partners) -> None:
        super().__init__(node, run, partners)
        self._unasked: dict[LeftRow, list[str]] = {}
        self._opening_pays: bool | None = None

    async def _ask(self, rows: Sequence[LeftRow]) -> None:
        # If only the unmatched are wanted, no answer could put an uncertain row among them.
        wanted = [row for row in rows if self._node.kind.matched or not row.lacks_others]
        self._unasked = {row: row.options() for row in wanted}
        await self._round([(row, await self._known_match(row)) for row in wanted])
        await self._open()
        done = 0
        while self._unasked:
            # Rounds grow, so that a long right side takes only a few.
            span = max(1, done // 2)
            some = rounds.next_round(self.lane.form, self._strips(), span)
            await self._round(list(zip(self._unasked, some, strict=True)))
            done += span

    async def _known_match(self, row: LeftRow) -> list[str]:
        """One that the cache has, wherever it stands among the row's options."""
        await asyncio.sleep(0)
        options = self._unasked[row]
        answers = self.lane.recall(rounds.pairs_in([(row.text, options)]))
        return [o for o, said in zip(options, answers, strict=True) if said and said["match"]][:1]

    async def _open(self) -> None:
        """A short first round, if a pilot shows that it settles enough rows to pay."""
        width = rounds.opening(self._node)
        rows = [row for row, options in self._unasked.items() if len(options) > 2 * width]
        if self._opening_pays is None and self._is_worth_a_pilot(rows):
            count = min(_PILOT_ROWS, PROBE_ROWS**2 // width // 2)
            pilot = rows[:: max(1, len(rows) // count)][:count]
            strips = [(row.text, self._unasked[row]) for row in rows]
            await self._round([(row, self._unasked[row][:width]) for row in pilot])
            share = sum(bool(row.matches) for row in pilot) / len(pilot)
            self._opening_pays = rounds.opening_pays(self.lane.form, strips, width, share)
            rows = [row for row in rows if row not in pilot and row in self._unasked]
        if self._opening_pays:
            await self._round([(row, self._unasked[row][:width]) for row in rows])

    def _is_worth_a_pilot(self, rows: Sequence[LeftRow]) -> bool:
        options = [self._unasked[row] for row in rows]
        return (
            sum(map(len, options)) >= _FEW_PAIRS or len(set().union(*options)) > self.lane.form.rows
        )

    def _strips(self) -> list[rounds.Strip]:
        return [(row.text, options) for row, options in self._unasked.items()]

    async def _round(self, asked: Sequence[tuple[LeftRow, list[str]]]) -> None:
        pairs = rounds.pairs_in((row.text, options) for row, options in asked)
        outcomes = iter(await self.lane.ask(pairs))
        for row, options in asked:
            said = dict(zip(options, islice(outcomes, len(options)), strict=True))
            self._unasked[row] = [option for option in self._unasked[row] if option not in said]
            self._take(row, said)
            is_stopped = any(isinstance(outcome, Stopped) for outcome in said.values())
            if row.matches or is_stopped or not self._unasked[row]:
                del self._unasked[row]

    def _take(self, row: LeftRow, said: dict[str, Outcome]) -> None:
        for option, outcome in said.items():
            if isinstance(outcome, dict) and outcome["match"]:
                row.matches, row.gaps = [row.first_with(option)], []  # no other pair matters
                return
        for option, outcome in said.items():
            if not isinstance(outcome, dict):
                other = {} if isinstance(outcome, Stopped) else row.first_with(option)[0]
                self._lack(row, other, outcome)


class BestMatch(Judge):
    """A knockout: options that do not fit one request are divided, and the winners meet."""

    def __init__(self, node: nodes.JoinLLM, run: Run, partners: Partners) -> None:
        super().__init__(node, run, partners)
        form = self.lane.form
        assert isinstance(form, ChoiceForm)
        self._form = form
        self._heats = lru_cache(256)(lambda key, room: form.heats(partners.texts(key), room))

    async def _ask(self, rows: Sequence[LeftRow]) -> None:
        choices = {row: self._first_choices(row) for row in rows if row.is_certain}
        winners: dict[LeftRow, list[str]] = {row: [] for row in choices}
        while choices:
            outcomes = iter(await self.lane.ask([c for some in choices.values() for c in some]))
            for row, some in choices.items():
                winners[row] += self._winners(row, some, islice(outcomes, len(some)))
            choices = {}
            for row, found in list(winners.items()):
                if row.gaps or len(found) < 2:
                    row.matches = [] if row.gaps else [*map(row.first_with, found)]
                    del winners[row]
                    continue
                heats = rounds.later_choices(self._form, row.text, found)
                # A winner with no rival has been said to match, and just waits for the next round.
                winners[row] = [heat[1] for heat in heats if len(heat) == 2]
                choices[row] = [heat for heat in heats if len(heat) > 2]

    def _first_choices(self, row: LeftRow) -> list[Parts]:
        key = None if self._node.candidates else self._partners.keys[0](row.row)
        heats_of = partial(self._heats, key) if key else None
        return rounds.first_choices(self._form, (row.text, row.options()), heats_of)

    def _winners(
        self, row: LeftRow, choices: Sequence[Parts], outcomes: Iterable[Outcome]
    ) -> list[str]:
        found = []
        for choice, outcome in zip(choices, outcomes, strict=True):
            if not isinstance(outcome, dict):
                self._lack(row, {}, outcome)
            elif outcome["best"]:
                found.append(choice[outcome["best"]])
        return found
