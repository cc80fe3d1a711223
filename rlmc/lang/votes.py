"""Check that an operator's answers can be put to a vote."""

from rlmc.errors import Refused
from rlmc.ir import nodes
from rlmc.ir.tasks import agreement_of
from rlmc.ir.votes import is_comparable

MOST_VOTES = 15


def check_votes(node: nodes.Semantic) -> None:
    if not (votes := (task := node.task).votes):
        return
    if not node.is_overridable:
        raise Refused(f"votes works on map_llm, filter_llm and join_llm, not {node.name}.")
    if isinstance(node, nodes.JoinLLM) and node.best:
        raise Refused(
            "With best, the model picks from one list of rows, so there are no packs to vary. "
            "Leave out best, and each pair is voted on."
        )
    if votes > MOST_VOTES:
        raise Refused(f"votes is at most {MOST_VOTES}, not {votes:,}. Three is usual.")
    if task.cascade:
        raise Refused(
            "A cascade takes some answers from a cheap model, with no vote. Use votes or a "
            "cascade, not both."
        )
    if task.kind != "map" and votes % 2 == 0:
        raise Refused(
            f"{votes} votes could tie, and {node.name} has no column to show that in. Take an odd "
            "number, or use map_llm with a bool output."
        )
    names = [output.name for output in task.outputs]
    if not any(map(is_comparable, task.outputs)):
        raise Refused(
            f"Votes cannot be counted on {' or '.join(names)}, since free answers that mean the "
            "same are seldom equal. Vote on a bool, a number, a date or rlmc.Labels([...])."
        )
    for name in names:
        if agreement_of(name) in names:
            raise Refused(f"votes adds a column {agreement_of(name)!r}. Rename that output.")
