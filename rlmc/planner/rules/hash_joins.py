"""Pair rows by hashing, and test one-sided conditions once a row instead of once a pair.

>>> def program(P):
...     return P.rows().join(P.rows(), on="left.film == right.film and right.stars > 3")
>>> rewrite("hash_joins", program)
before:
  join(on (left.film == right.film) and (right.stars > 3))
  ├ #1 P.rows()
  └ #1 (shared)
after:
  join(hash on film)
  ├ #1 P.rows()
  └ where(stars > 3)
    #1 (shared)
left.film == right.film is a hash join.
right.stars > 3 is tested before rows are paired.

A part that can fail moves only if it is the first, since the parts before it may be its guard.
"""

from dataclasses import replace

from rlmc.ir import nodes
from rlmc.ir.columns import side_of, unprefixed
from rlmc.ir.expressions import Call, Expr, conjunction, conjuncts, is_opaque, paths, rename
from rlmc.ir.nodes import Node
from rlmc.ir.terms import operand
from rlmc.planner.rules.context import Context, Rewritten


def hash_joins(node: Node, context: Context) -> Rewritten:
    if not isinstance(node, nodes.Pairing) or not node.on or is_opaque(node.on):
        return None
    parts, schema = conjuncts(node.on), nodes.both_sides(*context.catalog.inputs(node))
    for at, part in enumerate(parts):
        total = operand(part, schema).total
        rest = replace(node, on=conjunction(parts[:at] + parts[at + 1 :]))
        if (total or (at == 0 and not node.equal)) and (keys := _keys(part)):
            return replace(rest, equal=(*node.equal, keys)), f"{part} is a hash join."
        side = side_of(paths(part))
        if total and side in node.kind.narrowed_first and node.may_shrink(side):
            narrowed = nodes.Where(getattr(node, side), rename(part, unprefixed), at=node.at)
            children = (narrowed, node.right) if side == "left" else (node.left, narrowed)
            return rest.with_children(*children), f"{part} is tested before rows are paired."
    return None


def _keys(test: Expr) -> tuple[Expr, Expr] | None:
    if not (isinstance(test, Call) and test.function == "=="):
        return None
    by_side = {side_of(paths(part)): rename(part, unprefixed) for part in test.arguments}
    return (by_side["left"], by_side["right"]) if by_side.keys() == {"left", "right"} else None
