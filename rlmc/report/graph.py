"""Lay a plan out in layers, with the rows flowing down."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from rlmc.records.format import Query, Step

_WIDTH, _GAP, _FALL = 340, 20, 18
_PLAIN, _ASKING = 50, 88  # the heights of boxes

Slot = tuple[int, int, int]
"""A layer, a step, and the step itself again or the reader to which its edge is passing."""


@dataclass(frozen=True)
class Box:
    step: Step
    outputs: list[str]
    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class Graph:
    boxes: list[Box]
    edges: list[str]
    """SVG paths."""
    width: int
    height: int


def lay_out(query: Query) -> Graph:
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
    places = _place({*own, *(slot for route in routes for slot in route)}, steps)
    boxes = [
        Box(
            step,
            [name for name, root in query.outputs.items() if name and root == at],
            *places[slot],
        )
        for at, (step, slot) in enumerate(zip(steps, own, strict=True))
    ]
    edges = [_path([places[slot] for slot in route]) for route in routes]
    width = max(x + width for x, _, width, _ in places.values())
    return Graph(boxes, edges, width, max(box.y + box.height for box in boxes))


def _layers(steps: list[Step]) -> list[int]:
    """A step sits just above its first reader, so that a short branch does not dangle."""
    layers: list[int] = []
    for step in steps:
        layers.append(1 + max((layers[source] for source in step.inputs), default=-1))
    for at in reversed(range(len(steps))):
        readers = [layers[reader] for reader, step in enumerate(steps) if at in step.inputs]
        layers[at] = min(readers, default=layers[at] + 1) - 1
    return layers


def _place(slots: set[Slot], steps: list[Step]) -> dict[Slot, tuple[int, int, int, int]]:
    """Steps are in depth-first order, which keeps a branch on its own side."""
    rows: dict[int, list[Slot]] = defaultdict(list)
    for slot in sorted(slots):
        rows[slot[0]].append(slot)
    widths = {slot: _WIDTH if slot[1] == slot[2] else _GAP for slot in slots}
    spans = {layer: sum(widths[slot] + _GAP for slot in row) for layer, row in rows.items()}
    places, y = {}, 0
    for layer, row in rows.items():
        heights = {slot: _ASKING if steps[slot[1]].asks else _PLAIN for slot in row}
        tallest = max(heights[slot] for slot in row if widths[slot] == _WIDTH)
        x = (max(spans.values()) - spans[layer]) // 2
        for slot in row:
            places[slot] = x, y, widths[slot], tallest
            x += widths[slot] + _GAP
        y += tallest + (_FALL if len(row) == len(rows.get(layer + 1, row)) == 1 else 2 * _FALL)
    return places


def _path(route: list[tuple[int, int, int, int]]) -> str:
    points = [(x + width // 2, y, y + height) for x, y, width, height in route]
    parts = [f"M{points[0][0]} {points[0][2]}"]
    for (x, _, bottom), (next_x, top, _) in pairwise(points):
        parts.append(f"V{bottom} C{x} {top - 6} {next_x} {bottom} {next_x} {top - 6}")
    return " ".join([*parts, "v5"])
