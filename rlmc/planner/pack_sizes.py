"""What `pack="auto"` tries, on how many rows, and what it has found."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice, product
from random import Random

from rlmc.ir import nodes
from rlmc.ir.tasks import Task, as_asked
from rlmc.ir.votes import VOTED_KINDS, is_comparable, kept_apart
from rlmc.models.forms import Form, Item
from rlmc.models.forms.base import Parts
from rlmc.models.usage import OUTPUT_WEIGHT

SMALL_PACK = 5
LEAST_SAMPLE, MOST_SAMPLE = 50, 200
_NOT_JUDGED = "only maps, filters and joins that judge each pair have answers to compare"
_LEAST_WORTH_CHECKING = 4  # rows in a pack
_ALLOWANCE = 0.24 * 5000  # the most that a check should cost, in packed rows
_MEASURED = {"row": 1000, "pair": 20_000}  # items, from which a pack's width is judged


@dataclass(frozen=True)
class Agreement:
    """Between the answers in packs of one size and those given alone."""

    size: int
    agreed: int
    compared: int
    verdict: str
    """Empty if the size does no harm."""


@dataclass(frozen=True)
class PackFinding:
    size: int
    """The largest that does no harm."""
    agreements: Sequence[Agreement]
    """The largest size first."""
    tokens: float
    """In an average item of the sample."""

    @property
    def largest(self) -> int:
        return self.agreements[0].size

    @property
    def found_harm(self) -> bool:
        return self.size < self.largest

    def covers(self, check: "PackCheck") -> bool:
        """It says nothing of much longer rows, or of much larger packs than were tried."""
        is_tried = self.found_harm or check.largest <= 1.25 * self.largest
        return is_tried and check.tokens <= 2 * self.tokens


Findings = Callable[[Form], Sequence[PackFinding]]


def is_checked(form: Form) -> bool:
    return bool(form.task.auto_pack) and not why_unchecked(form)


def why_unchecked(form: Form) -> str | None:
    task = form.task
    if form.endpoint.embedded:
        return f"{form.endpoint.name} sees each row alone anyway"
    if task.kind not in VOTED_KINDS:
        return _NOT_JUDGED
    if task.cascade:
        return "a cascade's promise is measured against one main model, as it packs"
    if not any(map(is_comparable, task.outputs)):
        return "free answers that mean the same are seldom equal, so they cannot be compared"
    return None


def exemptions(
    semantic: Iterable[nodes.Semantic], form_of: Callable[[Task], Form]
) -> Iterator[str]:
    """A sentence for each operator that is to be checked, and cannot be."""
    for node in semantic:
        for task in node.tasks:
            if not (form := form_of(as_asked([task]))).task.auto_pack:
                continue
            is_choice = isinstance(node, nodes.JoinLLM) and node.best
            if why := _NOT_JUDGED if is_choice else why_unchecked(form):
                yield f'pack="auto" leaves {task.name} as it is, since {why}.'


def sized(task: Task, size: int) -> Task:
    """Each size keeps its own answers, so that none is taken from a pack that does harm."""
    task = replace(task, pack=size, auto_pack=False)
    return kept_apart(task, f"pack {size}") if size > 1 else task


def as_found(task: Task, finding: PackFinding | None) -> Task:
    """Where no harm is known, it shares its answers with runs that do not check."""
    if finding and finding.found_harm:
        return sized(task, min(finding.size, task.pack or finding.size))
    return replace(task, auto_pack=False)


class PackCheck:
    """The plan of a check on items like these, for a form with the usual size of pack."""

    def __init__(self, form: Form, items: Sequence[Parts]) -> None:
        self._form, is_pair = form, form.task.shape == "pair"
        some = [Item(item) for item in items[: _MEASURED[form.task.shape]]]
        self._some = some if is_pair else list(islice(cycle(some), max(len(some), form.rows)))
        self._usual = list(islice(form.packs(self._some), 4))
        self.largest = max(map(form.width, self._usual))
        self.tokens = sum(form.size(part) for item in some for part in item.parts) / len(some)

    @property
    def sizes(self) -> list[int]:
        """Largest first. There are none if packs are so small that asking alone costs as little."""
        if self.largest < _LEAST_WORTH_CHECKING:
            return []
        small = min(SMALL_PACK, self.largest // 2)
        halves = (self.largest >> n for n in range(1, self.largest.bit_length()))
        return [self.largest, *(size for size in halves if size >= 2 * small), small]

    @property
    def sample(self) -> int:
        """As many as the allowance pays for, if every size has to be tried."""
        if self._form.task.shape == "pair":
            return MOST_SAMPLE
        usual = self._cost_of_a_row(self.largest)
        extra = sum(map(self._cost_of_a_row, [1, *self.sizes[1:]]))
        return max(LEAST_SAMPLE, min(MOST_SAMPLE, int(_ALLOWANCE * usual / extra) // 25 * 25))

    def known(self, findings: Sequence[PackFinding]) -> PackFinding | None:
        return next((finding for finding in findings if finding.covers(self)), None)

    def batches(self, sample: Sequence[Parts], size: int, seed: int) -> Iterator[list[Parts]]:
        """What is asked together to try a size.

        Scattered pairs would make narrow blocks, so they are filled up with other rows of the
        sample, to the shape of the join's own blocks.
        """
        rng = Random(f"{seed} {size}")
        left_over = rng.sample(sample, len(sample))
        if self._form.task.shape == "row" or size == 1:
            yield left_over
            return
        while left_over:
            most = [min(size, max(len(_side(b, side)) for b in self._usual)) for side in (0, 1)]
            block: list[dict[str, None]] = [{}, {}]
            for pair in left_over:
                if all(pair[at] in rows or len(rows) < most[at] for at, rows in enumerate(block)):
                    block[0][pair[0]] = block[1][pair[1]] = None
            for at, rows in enumerate(block):
                others = dict.fromkeys(pair[at] for pair in sample if pair[at] not in rows)
                rows |= dict.fromkeys(islice(others, most[at] - len(rows)))
            yield list(product(*(rng.sample(list(rows), len(rows)) for rows in block)))
            left_over = [p for p in left_over if p[0] not in block[0] or p[1] not in block[1]]

    def _cost_of_a_row(self, size: int) -> float:
        form, total = self._form, 0.0
        packs = [self._some[at : at + size] for at in range(0, self.largest - size + 1, size)]
        for pack in packs:
            sent, received = form.request(pack).tokens, round(form.likely_output(pack))
            total += form.endpoint.usage(sent, received).usd or sent + OUTPUT_WEIGHT * received
        return total / (size * len(packs))


def _side(block: Sequence[Item], side: int) -> set[str]:
    return {item.parts[side] for item in block}
