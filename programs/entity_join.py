"""Match our catalogue to a supplier's, which words everything differently.

rlmc run programs/entity_join.py ours=programs/data/ours.csv theirs=programs/data/theirs.csv
"""

import rlmc


@rlmc.program
def same_products(P):
    ours, theirs = P["ours"].rows(), P["theirs"].rows()
    question = "Are {left.name} and {right.title} the same product?"
    return ours.join_llm(theirs, question, candidates=2).select(
        ours="left.name", theirs="right.title", margin="round(left.price - right.cost, 2)"
    )
