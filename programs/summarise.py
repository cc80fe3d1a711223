"""Summarise a long text: a note on each section, then one summary of the notes.

rlmc run programs/summarise.py programs/data/voyage.md
"""

import rlmc


@rlmc.program
def summary(P, heading: str = "^#+ "):
    sections = P.chunks(at=heading).reduce_llm(
        "Summarise this in one sentence. {text}", by="heading"
    )
    return {"sections": sections, "whole": sections.reduce_llm("Summarise this story. {summary}")}
