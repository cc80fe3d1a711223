"""Pairs of users of whom one asked about a place and the other about a person.

Each question is labelled once. The pairs then come from a plain join, with no request for any.

rlmc run programs/user_pairs.py programs/data/questions.txt
"""

from typing import Literal

import rlmc


@rlmc.program
def pairs(P):
    users = (
        P.lines()
        .parse("User: {user} || Question: {question}", user=int)
        .map_llm("What does this ask for? {question}", kind=Literal["person", "place", "number"])
        .group_by("user")
        .agg(kinds="unique(kind)")
    )
    condition = "left.user != right.user and 'place' in left.kinds and 'person' in right.kinds"
    return users.join(users, on=condition).select(place="left.user", person="right.user")
