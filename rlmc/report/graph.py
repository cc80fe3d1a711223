"""Lay a plan out in layers, with the rows flowing down."""

from dataclasses import dataclass
from itertools import chain, groupby, pairwise
from statistics import fmean
from typing import NamedTuple

from rlmc.recording.format import RecordedQuery, Step

_WIDTH, _GAP, _LAYER_GAP = 340, 20, 18
_PLAIN, _ASKING = 50, 88  # the heights of boxes

Slot = tuple[int, int, int]
"""A place in a layer. (layer, step, step) holds that step's box. (layer, step, reader) is left free
for the edge from the step to a reader in a lower layer."""


class Rect(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def centre(self) -> int:
        return self.x + self.width // 2


@dataclass(frozen=True)
class StepBox:
    step: Step
    outputs: list[str]
    place: Rect


@dataclass(frozen=True)
class Graph:
    boxes: list[StepBox]
    edges: list[str]
    """SVG paths."""
    width: int
    height: int


def lay_out(query: RecordedQuery) -> Graph:
    steps, layers = query.steps, _layers(query.steps)
    routes = [
        [
            (layers[source], source, source),
            *((layer, source, reader) for layer in range(layers[source] + 1, layers[reader])),
            (layers[reader], reader, reader),
        ]
        for reader, step in enumerate(steps)
        for source in step.inputs
    ]
    own = [(layer, at, at) for at, layer in enumerate(layers)]
    places = _place(own, routes, steps)
    named = [(name, root) for name, root in query.outputs.items() if name]
    boxes = [
        StepBox(step, [name for name, root in named if root == at], places[own[at]])
        for at, step in enumerate(steps)
    ]
    edges = [_path([places[slot] for slot in route]) for route in routes]
    width = max(x + width for x, _, width, _ in places.values())
    return Graph(boxes, edges, width, max(y + height for _, y, _, height in places.values()))


def _layers(steps: list[Step]) -> list[int]:
    """A step sits just above its first reader, so that a short branch does not dangle."""
    layers: list[int] = []
    for step in steps:
        layers.append(1 + max((layers[source] for source in step.inputs), default=-1))
    for at in reversed(range(len(steps))):
        readers = [layers[reader] for reader, step in enumerate(steps) if at in step.inputs]
        layers[at] = min(readers, default=layers[at] + 1) - 1
    return layers


def _place(own: list[Slot], routes: list[list[Slot]], steps: list[Step]) -> dict[Slot, Rect]:
    """Steps are in depth-first order, which keeps a branch on its own side."""
    above: dict[Slot, list[Slot]] = {slot: [] for slot in own}
    for upper, lower in chain.from_iterable(map(pairwise, routes)):
        above.setdefault(lower, []).append(upper)
    places: dict[Slot, Rect] = {}
    y, was_single = 0, True
    for _, found in groupby(sorted(above), key=lambda slot: slot[0]):
        row = list(found)
        widths = [_WIDTH if step == reader else _GAP for _, step, reader in row]
        under = [[places[upper].centre for upper in above[slot]] for slot in row]
        asks = any(steps[step].asks for _, step, reader in row if step == reader)
        height = _ASKING if asks else _PLAIN
        y += 0 if not places else _LAYER_GAP if was_single and len(row) == 1 else 2 * _LAYER_GAP
        for slot, x, width in zip(row, _spread(widths, under), widths, strict=True):
            places[slot] = Rect(x, y, width, height)
        y, was_single = y + height, len(row) == 1
    left = min(place.x for place in places.values())
    return {slot: place._replace(x=place.x - left) for slot, place in places.items()}


def _spread(widths: list[int], under: list[list[int]]) -> list[int]:
    """The left edges of a row whose slots are centred under their inputs, as far as they fit.

    `under` has, for each slot, the centres of its inputs.
    """
    lefts: list[int] = []
    pushes, free = [], min(chain(*under), default=0) - sum(widths) - _GAP * len(widths)
    for width, centres in zip(widths, under, strict=True):
        wanted = round(fmean(centres)) - width // 2 if centres else free
        lefts.append(max(wanted, free))
        pushes += [lefts[-1] - wanted] if centres else []
        free = lefts[-1] + width + _GAP
    for at in reversed(range(len(lefts) - 1)):  # a scan has no input, so it joins its neighbour
        if not under[at]:
            lefts[at] = lefts[at + 1] - _GAP - widths[at]
    return [left - round(fmean(pushes or [0])) for left in lefts]


def _path(route: list[Rect]) -> str:
    points = [(place.centre, place.y, place.y + place.height) for place in route]
    parts = [f"M{points[0][0]} {points[0][2]}"]
    for (x, _, bottom), (next_x, top, _) in pairwise(points):
        parts.append(f"V{bottom} C{x} {top - 6} {next_x} {bottom} {next_x} {top - 6}")
    return " ".join([*parts, "v5"])
