"""A labelled table names its pictures by path, as `rlmc review` writes them."""

import re
from collections.abc import Sequence
from typing import Any

from rlmc.errors import Refused
from rlmc.ir import nodes
from rlmc.ir.expressions import Call, Expr, Ref
from rlmc.ir.images import Image
from rlmc.ir.nodes import Outputs
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task

_PAGE = re.compile(r"(.+)#page=([1-9][0-9]*)", re.DOTALL)
_AROUND_NAME = re.compile(r"^(left|right)\.| \(for .*\)$")


def picture_columns(outputs: Outputs) -> set[str]:
    """Those that the program fills with pictures. Its inputs are not at hand to say."""
    found: set[str] = set()

    def is_picture(expr: Expr) -> bool:
        is_made = isinstance(expr, Call) and expr.function == "image"
        return is_made or (isinstance(expr, Ref) and is_among(expr.path, found))

    for node in nodes.walk(*outputs.values()):
        if isinstance(node, nodes.Scan) and node.view == "images":
            found.add("image")
        elif isinstance(node, nodes.Projection):
            found |= {name for name, expr in node.columns if is_picture(expr)}
        elif isinstance(node, nodes.Rename):
            found |= {new for old, new in node.names if is_among(old, found)}
    return found


def is_among(name: str, columns: set[str]) -> bool:
    return _AROUND_NAME.sub("", name) in columns


def with_pictures(row: Row, columns: set[str]) -> Row:
    return {name: _image(cell) if is_among(name, columns) else cell for name, cell in row.items()}


def check_tunable(tasks: Sequence[Task], columns: set[str], row: Row) -> None:
    for task in tasks:
        if any(is_among(n, columns) or isinstance(row.get(n), Image) for n in task.inputs):
            raise Refused(
                f"{task.name} is shown a picture, which a tuned file cannot hold as an example. "
                "Compare instructions with `rlmc eval` or rlmc.evaluate."
            )


def _image(cell: Any) -> Any:
    if not (isinstance(cell, str) and cell.strip()):
        return cell
    return Image(paged[1], int(paged[2])) if (paged := _PAGE.fullmatch(cell)) else Image(cell)
