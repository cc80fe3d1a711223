"""Rewrites, one per file. Each looks at one node and returns its replacement, or None."""

from collections.abc import Callable

from rlmc.ir.nodes import Node
from rlmc.planner.rules.context import Context, Rewritten
from rlmc.planner.rules.drop_unused import drop_unused
from rlmc.planner.rules.fuse import fuse
from rlmc.planner.rules.hash_joins import hash_joins
from rlmc.planner.rules.order_filters import order_filters
from rlmc.planner.rules.push_filters import push_filters
from rlmc.planner.rules.push_limits import push_limits

# A rule is tried only when none before it applies.
RULES: dict[str, Callable[[Node, Context], Rewritten]] = {
    rule.__name__: rule
    for rule in (push_filters, hash_joins, push_limits, drop_unused, fuse, order_filters)
}
