"""Rewrites, one per file. Each looks at one node and returns its replacement, or None."""

from rlmc.planner.rules.context import Rule
from rlmc.planner.rules.drop_unused import drop_unused
from rlmc.planner.rules.fuse import fuse
from rlmc.planner.rules.hash_joins import hash_joins
from rlmc.planner.rules.order_filters import order_filters
from rlmc.planner.rules.push_filters import push_filters
from rlmc.planner.rules.push_limits import push_limits
from rlmc.planner.rules.rank_by_lists import rank_by_lists

# A rule is tried only when none before it applies.
RULES = {
    "push_filters": Rule(push_filters),
    "hash_joins": Rule(hash_joins),
    "push_limits": Rule(push_limits),
    "drop_unused": Rule(drop_unused),
    "fuse": Rule(fuse),
    "order_filters": Rule(order_filters),
    "rank_by_lists": Rule(rank_by_lists),
}
