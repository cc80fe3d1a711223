"""Give each of our products its best match in a supplier's list, and show what matched nothing.

rlmc run programs/match_catalogues.py ours=programs/data/shop.csv theirs=programs/data/supplier.csv

Add --model NAME: the embedded model cannot choose the best.
"""

import rlmc


@rlmc.program
def match_catalogues(P):
    ours, theirs = P["ours"].rows(), P["theirs"].rows()
    question = "Are {left.name} and {right.title} the same product?"
    pairs = ours.join_llm(theirs, question, candidates=3, similar="meaning", best=True, how="left")
    matched = pairs.where("right.title is not None").select(
        name="left.name", title="right.title", margin="round(left.price - right.cost, 2)"
    )
    return {
        "matched": matched,
        "only_ours": pairs.where("right.title is None").select(name="left.name"),
        "only_theirs": theirs.join(matched, on="title", how="anti").select("title"),
    }
