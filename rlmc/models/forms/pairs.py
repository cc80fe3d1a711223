"""Pairs, judged in blocks: each row is sent once, and each left row names its partners."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from rlmc.ir.columns import side_of, unprefixed
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.models import replies
from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Reply
from rlmc.models.forms.base import Complaints, Item, Packed, Parts, sides
from rlmc.models.forms.blocks import blocks
from rlmc.models.forms.chat import ChatForm, lines
from rlmc.models.replies import Reading
from rlmc.models.usage import OUTPUT_WEIGHT

SIDE_ROWS = 100
BLOCK_TOKENS = 12_000
PROBE_ROWS = 16  # on each side of a first, small block, which shows what share of pairs match
_LINE_TOKENS, _PARTNER_TOKENS = 4, 2
_LIKELY_OUTPUT = 1500  # longer replies are slow, and a model loses its place in them


def _rows(pack: Sequence[Item]) -> list[dict[str, int]]:
    """Each side's distinct rows, with their positions."""
    distinct = [dict.fromkeys(item.parts[side] for item in pack) for side in (0, 1)]
    return [{part: position for position, part in enumerate(parts)} for parts in distinct]


class BlockForm(ChatForm):
    """Left rows and right rows, each under ids of their own."""

    packs_demos = False  # a block of demos would claim to know its other pairs too

    def __init__(self, task: Task, endpoint: Endpoint) -> None:
        super().__init__(task, endpoint)
        self.rows = task.pack or SIDE_ROWS

    @property
    def legend(self) -> str:
        left, right = (", ".join(f'"{unprefixed(n)}"' for n in names) for names in sides(self.task))
        return (
            f"Each line is an id and a row as JSON. L rows are values of {left}; R rows are values "
            f"of {right}."
        )

    def subject(self, name: str) -> str:
        return f"the {'L' if side_of([name]) == 'left' else 'R'} row's {unprefixed(name)}"


class PairForm(BlockForm):
    def __init__(self, task: Task, endpoint: Endpoint) -> None:
        super().__init__(task, endpoint)
        self.judged = self.matched = 0

    @property
    def selectivity(self) -> float:
        """The share of pairs that match. Until one is judged, each left row has about one match."""
        return (self.matched + 1) / (self.judged + SIDE_ROWS)

    def rules(self) -> str:
        return (
            f"{self.legend} Judge every pair of an L row and an R row. Reply with only a line for "
            "each L row: its id, then each R id for which the answer is yes, or the word none if "
            "there is none. For example:\nL1 R3 R7\nL2 none"
        )

    def row_id(self, pack: Sequence[Item], position: int) -> str:
        return f"L{_rows(pack)[0][pack[position].parts[0]] + 1}"

    def feedback(self, pack: Sequence[Item], complaints: Complaints) -> str:
        """One complaint for each left row, not for each of its pairs."""
        one_each = {at is not None and pack[at].parts[0]: at for at in complaints}
        return super().feedback(pack, {at: complaints[at] for at in one_each.values()})

    def shown(self, pack: Sequence[Item]) -> Sequence[Item]:
        return [Item(pair) for pair in product(*_rows(pack))]

    def body(self, pack: Sequence[Item]) -> str:
        left, right = _rows(pack)
        return f"{lines(list(left), 'L')}\n{lines(list(right), 'R')}"

    def body_tokens(self, pack: Sequence[Item]) -> int:
        return sum(self.size(part) + 1 for side in _rows(pack) for part in side)

    def likely_output(self, pack: Sequence[Item]) -> float:
        left, right = _rows(pack)
        return self._output(len(left), len(right), self.selectivity)

    def ample_output(self, pack: Sequence[Item]) -> float:
        return self._ample(*map(len, _rows(pack)))

    def write(self, pack: Sequence[Item], answers: Sequence[Mapping[str, Any]]) -> str:
        left, right = _rows(pack)
        partners: dict[str, list[str]] = {part: [] for part in left}
        for item, answer in zip(pack, answers, strict=True):
            if answer["match"]:
                partners[item.parts[0]].append(f"R{right[item.parts[1]] + 1}")
        return lines([" ".join(ids) or "none" for ids in partners.values()], "L")

    def read(self, pack: Sequence[Item], reply: Reply) -> Reading[Row]:
        left, right = _rows(pack)
        found = replies.numbered(
            reply, len(left), lambda text: replies.partners(text, len(right)), left=True
        )
        judged = [partners for partners in found.values() if isinstance(partners, set)]
        self.judged += len(judged) * len(right)
        self.matched += sum(map(len, judged))
        verdicts = {True: {"match": True}, False: {"match": False}}
        return {
            position: verdicts[right[item.parts[1]] in said] if isinstance(said, set) else said
            for position, item in enumerate(pack)
            if (said := found.get(left[item.parts[0]])) is not None
        }

    def probe(self, items: Sequence[Packed]) -> list[Packed]:
        if self.judged or len(items) < 10 * PROBE_ROWS**2:
            return []
        left, right = _rows(items)
        return [i for i in items if max(left[i.parts[0]], right[i.parts[1]]) < PROBE_ROWS]

    def width(self, pack: Sequence[Item]) -> int:
        return max(map(len, _rows(pack)))

    def halves(self, pack: list[Packed], slipped: bool = False) -> list[list[Packed]]:
        """Cut the longer side, or after a slip the left one, whose rows are the reply's lines."""
        rows = _rows(pack)
        side = int(len(rows[0]) == 1 if slipped else len(rows[1]) > len(rows[0]))
        half = len(rows[side]) // 2
        first = [item for item in pack if rows[side][item.parts[side]] < half]
        return [first, [item for item in pack if rows[side][item.parts[side]] >= half]]

    def packs(self, items: Sequence[Packed]) -> Iterator[list[Packed]]:
        """Grow each block by the left row that brings the fewest new right rows."""
        left, right = _rows(items)
        if items and len(left) * len(right) == len(items) and self._fits(set(left), set(right)):
            yield list(items)
            return
        strips = self._strips(items, list(right))
        wanted = [(strip[0].parts[0], *[item.parts[1] for item in strip]) for strip in strips]
        for block in blocks(wanted, self._admits):
            yield [item for number in block for item in strips[number]]

    def tiles(self, right: Sequence[str]) -> dict[str, int]:
        """Numbers these right rows in runs, each as long as one side of a block."""
        side, room = self._side
        tile: dict[str, int] = {}
        number = count = tokens = 0
        for part in right:
            count, tokens = count + 1, tokens + self.size(part) + 1
            if count > 1 and (count > side or tokens > room):
                number, count, tokens = number + 1, 1, self.size(part) + 1
            tile[part] = number
        return tile

    @property
    def _side(self) -> tuple[int, float]:
        """The most rows and tokens for one side of a block."""
        rows = min(self.rows, int((_LIKELY_OUTPUT / _PARTNER_TOKENS / self.selectivity) ** 0.5))
        return rows, min(BLOCK_TOKENS, self.room * 0.8) / 2

    def _strips(self, items: Sequence[Packed], right: list[str]) -> list[list[Packed]]:
        """Each left row's pairs, cut at the same right rows for all if they are too many."""
        (side, room), tile = self._side, self.tiles(right)
        by_left: dict[str, list[Packed]] = defaultdict(list)
        for item in items:
            by_left[item.parts[0]].append(item)
        strips: dict[tuple[int, str], list[Packed]] = defaultdict(list)
        for left, pairs in by_left.items():
            whole = len(pairs) <= side / 2 and sum(self.size(p.parts[1]) for p in pairs) <= room
            for item in pairs:
                strips[-1 if whole else tile[item.parts[1]], left].append(item)
        return [strips[key] for key in sorted(strips, key=lambda key: key[0])]

    def _admits(self, left: set[str], right: set[str], strip: Parts) -> bool:
        wanted = set(strip[1:])
        return self._fits(left | {strip[0]}, right | wanted) and self._pays(left, right, wanted)

    def _fits(self, left: set[str], right: set[str]) -> bool:
        if len(left) > self.rows or len(right) > self.rows:
            return False
        sent = sum(map(self.size, left)) + sum(map(self.size, right)) + len(left) + len(right)
        ample = self._ample(len(left), len(right)) * self.stretch
        return (
            sent <= BLOCK_TOKENS
            and sent + ample <= self.room
            and ample <= self.endpoint.most_output
            and self._output(len(left), len(right), self.selectivity) <= _LIKELY_OUTPUT
        )

    def _pays(self, left: set[str], right: set[str], wanted: set[str]) -> bool:
        """Whether the input that the strip shares is worth the output for pairs nobody wants."""
        unasked = len(left) * len(wanted - right) + len(right - wanted)
        waste = unasked * self.selectivity * _PARTNER_TOKENS * OUTPUT_WEIGHT
        return waste <= self.prefix_tokens + sum(map(self.size, wanted & right))

    def _ample(self, left: int, right: int) -> float:
        small = left * right <= PROBE_ROWS**2
        return 1.5 * self._output(left, right, 1 if small else min(1, 1.5 * self.selectivity))

    @staticmethod
    def _output(left: int, right: int, selectivity: float) -> float:
        return left * (_LINE_TOKENS + right * selectivity * _PARTNER_TOKENS)
