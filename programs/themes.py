"""What are people complaining about? Find the themes, and count the tickets in each.

rlmc run programs/themes.py programs/data/tickets.txt --model openai/MODEL --out themes.csv
"""

import rlmc


@rlmc.program
def complaints(P, most: int = 6):
    tickets = P.lines().cluster_llm("What is the customer complaining about? {text}", k=most)
    themes = tickets.group_by("theme", "theme_meaning")
    return themes.agg(tickets="count()", example="first(text)").sort("tickets", descending=True)
