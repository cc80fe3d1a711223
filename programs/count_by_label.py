"""Count support tickets by what they are about.

rlmc run programs/count_by_label.py programs/data/tickets.txt
"""

from typing import Literal

import rlmc

Topic = Literal["billing", "delivery", "login", "broken product"]


@rlmc.program
def topics(P):
    return (
        P.lines()
        .map_llm("What is this customer's problem about? {text}", topic=Topic)
        .group_by("topic")
        .agg(tickets="count()", example="first(text)")
        .sort("tickets", descending=True)
    )
