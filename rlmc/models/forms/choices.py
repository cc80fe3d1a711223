"""Choices, made in blocks: each left row names the best of its own right rows, or none.

An item is a left row and then its options, in sorted order. Its answer, `best`, counts those from
1, and is 0 for none. So neither depends on the order of the input, or on the rest of the block.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.models import replies
from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Reply
from rlmc.models.forms.base import Item, Packed, Parts
from rlmc.models.forms.blocks import blocks
from rlmc.models.forms.chat import lines
from rlmc.models.forms.pairs import BLOCK_TOKENS, BlockForm
from rlmc.models.replies import Reading
from rlmc.tokens import count_tokens

RIGHT_ROWS = 256  # more than in a block of pairs, since a reply does not grow with them
_RIGHT_SHARE = 2 / 3  # of a block's tokens
_LINE_TOKENS = 6


class ChoiceForm(BlockForm):
    def __init__(self, task: Task, endpoint: Endpoint) -> None:
        super().__init__(task, endpoint)
        self._right_rows = task.pack or RIGHT_ROWS

    def rules(self) -> str:
        return (
            f"{self.legend} For each L row, choose the one R row that matches it best, of those "
            "for which the answer is yes. If a line such as `among R2 R5-R9` follows an L row, "
            "choose only among those. Reply with only a line for each L row: its id, then one R "
            "id, or the word none if no R row matches. For example:\nL1 R3\nL2 none"
        )

    def row_id(self, pack: Sequence[Item], position: int) -> str:
        return f"L{position + 1}"

    def body(self, pack: Sequence[Item]) -> str:
        right = _right_ids(pack)
        left = [item.parts[0] + _among(item, right) for item in pack]
        return f"{lines(left, 'L')}\n{lines(list(right), 'R')}"

    def body_tokens(self, pack: Sequence[Item]) -> int:
        right = _right_ids(pack)
        lists = count_tokens("".join([_among(item, right) for item in pack]))
        return self._tokens([*(item.parts[0] for item in pack), *right]) + lists

    def likely_output(self, pack: Sequence[Item]) -> float:
        return len(pack) * (_LINE_TOKENS - 1)

    def ample_output(self, pack: Sequence[Item]) -> float:
        return len(pack) * _LINE_TOKENS * 1.5

    def write(self, pack: Sequence[Item], answers: Sequence[Mapping[str, Any]]) -> str:
        right = _right_ids(pack)
        chosen = zip(pack, (answer["best"] for answer in answers), strict=True)
        return lines([f"R{right[item.parts[at]]}" if at else "none" for item, at in chosen], "L")

    def read(self, pack: Sequence[Item], reply: Reply) -> Reading[Row]:
        right = list(_right_ids(pack))
        found = replies.numbered(
            reply, len(pack), lambda text: replies.partners(text, len(right)), left=True
        )
        return {
            at: _choice(pack[at], [right[n] for n in said]) if isinstance(said, set) else said
            for at, said in found.items()
        }

    def packs(self, items: Sequence[Packed]) -> Iterator[list[Packed]]:
        for block in blocks([item.parts for item in items], self._admits):
            yield from self._fitting([items[number] for number in block])

    def option_room(self, left: str) -> int:
        """Tokens for the options of this left row."""
        usual = min(BLOCK_TOKENS, self.room * 0.8) * _RIGHT_SHARE
        return int(min(usual, self.room * 0.95 - self.size(left) - 2 * _LINE_TOKENS))

    def heats(self, options: Iterable[str], room: int, least: int = 1) -> list[list[str]]:
        """The options in groups that fit a request. As few as `least` are never divided.

        They are divided by their hashes, so that a new option changes only the group that it joins.
        """

        def divide(some: list[str], bit: int) -> list[list[str]]:
            if len(some) <= least or (len(some) <= self._right_rows and self._tokens(some) <= room):
                return [some] if some else []
            halves: list[list[str]] = [[], []]
            for option in some:
                digest = hashlib.blake2b(option.encode(errors="surrogatepass")).digest()
                halves[int.from_bytes(digest) >> bit & 1].append(option)
            return [heat for half in halves for heat in divide(half, bit + 1)]

        return divide(sorted(set(options)), 0)

    def _tokens(self, parts: Sequence[str] | set[str]) -> int:
        return sum(map(self.size, parts)) + len(parts)

    def _admits(self, left: set[str], right: set[str], strip: Parts) -> bool:
        wider = right.union(strip[1:])
        if len(left) >= self.rows or len(wider) > self._right_rows:
            return False
        sent = self._tokens(left) + self._tokens(wider) + self.size(strip[0])
        return sent <= min(BLOCK_TOKENS, self.room * 0.8)

    def _fitting(self, pack: list[Packed]) -> Iterator[list[Packed]]:
        """The lists of options are known only once a block is whole, and may make it too long."""
        ample = self.ample_output(pack) * self.stretch
        fits = self.body_tokens(pack) + ample <= self.room and ample <= self.endpoint.most_output
        if len(pack) == 1 or (fits and len(pack) <= self.rows):
            yield pack
        else:
            for half in self.halves(pack):
                yield from self._fitting(half)


def _right_ids(pack: Sequence[Item]) -> dict[str, int]:
    """Options that the same left rows have are neighbours, so that lists of them are ranges."""
    wanting: dict[str, list[int]] = defaultdict(list)
    for position, item in enumerate(pack):
        for option in item.parts[1:]:
            wanting[option].append(position)
    ordered = sorted(wanting, key=wanting.__getitem__)
    return {option: number for number, option in enumerate(ordered, 1)}


def _among(item: Item, right: Mapping[str, int]) -> str:
    """A line with its options, unless they are all the block's right rows."""
    if len(item.parts) > len(right):
        return ""
    ids = sorted(right[option] for option in item.parts[1:])
    runs = [[n for _, n in run] for _, run in groupby(enumerate(ids), lambda at: at[1] - at[0])]
    spans = [f"R{run[0]}-R{run[-1]}" if run[1:] else f"R{run[0]}" for run in runs]
    return f"\namong {' '.join(spans)}"


def _choice(item: Item, chosen: list[str]) -> Row | ValueError:
    if len(chosen) > 1:
        return ValueError("it names several R rows, and not just the best")
    if chosen and chosen[0] not in item.parts[1:]:
        return ValueError("it names an R row that is not among those that follow this L row")
    return {"best": item.parts.index(chosen[0], 1) if chosen else 0}
