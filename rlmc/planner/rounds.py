"""How a join that needs one partner for each row divides its questions into rounds.

The executor and the estimator share these.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from rlmc.ir import nodes
from rlmc.models.forms import Form, Item
from rlmc.models.forms.base import Parts
from rlmc.models.forms.choices import ChoiceForm
from rlmc.models.forms.pairs import SIDE_ROWS, PairForm
from rlmc.models.usage import OUTPUT_WEIGHT

_OPENING = 8  # right rows, when nothing says which are the most likely to match
_PRICED_PAIRS = 20_000

Strip = tuple[str, Sequence[str]]
"""A left row's text, and the distinct texts of right rows that it could be paired with."""


def pairs_in(strips: Iterable[Strip]) -> list[Parts]:
    return [(left, right) for left, rights in strips for right in rights]


def opening(node: nodes.JoinLLM) -> int:
    """How many of a row's pairs a short first round asks about."""
    return 1 if node.candidates else _OPENING


def opening_pays(form: Form, strips: Sequence[Strip], width: int, share: float) -> bool:
    """Whether a short first round costs less than it saves, if it settles `share` of the rows."""
    count = _PRICED_PAIRS // min(form.rows, max(len(rights) for _, rights in strips))
    whole = [(left, rights[: form.rows]) for left, rights in strips[:count]]
    unsettled = [
        (left, rights[width:])
        for at, (left, rights) in enumerate(whole)
        if int((at + 1) * share) == int(at * share)
    ]
    first = [(left, rights[:width]) for left, rights in whole]
    return _weight(form, first) + _weight(form, unsettled) < _weight(form, whole)


def next_round(form: Form, strips: Sequence[Strip], span: int) -> list[list[str]]:
    """The right rows that each left row meets next: `span` blocks' worth, cut alike for all."""
    everyone = list(dict.fromkeys(chain.from_iterable(rights for _, rights in strips)))
    if isinstance(form, PairForm):
        tile = form.tiles(everyone)
    else:
        tile = {right: at // form.rows for at, right in enumerate(everyone)}
    width = span * sum(number == 0 for number in tile.values())

    def some(rights: Sequence[str]) -> list[str]:
        if len(rights) <= width:
            return list(rights)
        end = min(map(tile.__getitem__, rights)) + span
        return [right for right in rights if tile[right] < end]

    return [some(rights) for _, rights in strips]


def first_choices(
    form: ChoiceForm, strip: Strip, heats_of: Callable[[int], Sequence[Sequence[str]]] | None
) -> list[Parts]:
    """A row's first questions in a knockout.

    `heats_of` divides all the right rows that have its key, given the room. A row with many options
    follows that division, so that it can share a request with rows whose options differ a little.
    """
    left, rights = strip
    room = form.option_room(left)
    if not heats_of or len(rights) <= SIDE_ROWS // 2:
        return [(left, *heat) for heat in form.heats(rights, room)]
    own = set(rights)
    heats = ([right for right in heat if right in own] for heat in heats_of(room))
    return [(left, *heat) for heat in heats if heat]


def later_choices(form: ChoiceForm, left: str, winners: Sequence[str]) -> list[Parts]:
    return [(left, *heat) for heat in form.heats(winners, form.option_room(left), least=2)]


def _weight(form: Form, strips: Sequence[Strip]) -> float:
    items = [Item(pair) for pair in dict.fromkeys(pairs_in(strips))]
    packs = form.packs(items) if items else ()
    return sum(form.request(p).tokens + OUTPUT_WEIGHT * form.likely_output(p) for p in packs)
