"""Programs and data that a release stores and today's code reads back. All of it is made up.

The archives refer to these by name, so add to this file and change nothing in it.
"""

from datetime import date
from typing import Literal

import rlmc

PORT = 28417  # a hosted model's address is part of its cache keys
Team = Literal["billing", "delivery"]

TICKETS = [
    {"id": 1, "text": "I was charged twice.", "tags": ["card", "urgent"]},
    {"id": 2, "text": "The parcel never came!", "tags": []},
    {"id": 3, "text": "Café receipt: charged 9 €!", "tags": ["card"]},
    {"id": 4, "text": "The box was crushed.", "tags": ["box"]},
]
NOTES = [
    {"id": "lease", "text": "Terms.\nThe deposit is 900 euros.", "signed": date(2024, 5, 1)},
    {"id": 7, "text": "A kitten sleeps on the windowsill.", "pets": ["cat"]},
    {"id": "diary", "text": "It rained all day again.\n" * 170 + "At last a heron landed."},
]
TURNS = [("Ann", "What did you name the puppy?"), ("Bo", "Biscuit. 犬です。"), ("user", "Lovely!")]


def team_of(text):
    return "billing" if "charged" in text else "delivery"


RULES = {
    "Which team?": team_of,
    "Describe": lambda text: {"team": team_of(text), "words": len(text.split())},
    "Angry?": lambda text: "!" in text,
    "Same team?": lambda a, b: team_of(a) == team_of(b),
    "Sum up.": lambda texts: f"{len(texts)} tickets",
    "Longest first.": len,
}


def route(P):
    return P.rows().map_llm("Which team? {text}", team=Team)


def is_even(row):
    return row["id"] % 2 == 0


def every_operator(P):
    rows = P.rows()
    routed = route(P)
    same = "Same team? {left.text} {right.text}"
    example = {"text": "Refund me.", "team": "billing"}
    meanings = rlmc.Labels({"billing": "money", "delivery": "parcels"})
    return {
        "map": routed.select("id", "team"),
        "alone": rows.map_llm("Which team? {text}", to=meanings).using(pack=1).select("to"),
        "demos": route(P).using(examples=[example], name="shown").select("team"),
        "json": rows.map_llm("Describe {text}", team=Team, words=int).select("team", "words"),
        "filter": rows.filter_llm("Angry? {text}").count(),
        "fused": route(P).using(name="both").filter_llm("Angry? {text}").select("id", "team"),
        "join": rows.join_llm(rows, same, on="left.id < right.id").select("left.id", "right.id"),
        "reduce": routed.reduce_llm("Sum up. {text}", by="team"),
        "rank": rows.rank_llm("Longest first. {text}", k=2).select("id"),
        "resolve": rows.resolve_llm(same).select("id", "entity"),
        "parse": rows.parse("{first} {}").derive(n="len(first) + 1").select("first", "n"),
        "tags": rows.explode("tags").distinct("tags").sort("tags").limit(2).select("tags"),
        "sample": rows.sample(2, seed=1).select("id"),
        "groups": routed.group_by("team").agg(ids="list(id)", share="count() / 4"),
        "left": rows.join(rows.where(is_even).select("id", even="True"), on="id", how="left"),
    }


def hosted():
    return rlmc.Model("openai/sim", api_base=f"http://127.0.0.1:{PORT}/v1", price=(0.25, 2))


def letter_counts(texts):
    """Stands in for an embedding model."""
    return [[text.lower().count(letter) + 0.5 for letter in "dehkrt"] for text in texts]
