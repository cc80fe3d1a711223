"""Shows what one rule does. The example in each rule's docstring calls it."""

import re
from textwrap import indent

import rlmc
from rlmc.planner.rules import RULES
from rlmc.testing import fake_model

REVIEWS = [
    {
        "film": f"film {n % 7}",
        "stars": n % 5,
        "text": f"review {n}",
        "essay": f"{n}" + " word" * 300,
    }
    for n in range(20)
]


def rewrite(rule, program):
    """Print the plan of a program over REVIEWS, before and after that rule alone, and why."""
    others = [name for name in RULES if name != rule]
    found = rlmc.explain(program, REVIEWS, model=fake_model({}, (1, 8)), disable=others)
    before, after = (re.sub(r"  +(~|up to |\d).*", "", p) for p in (found.written, found.plan))
    print("before:", indent(before, "  "), "after:", indent(after, "  "), sep="\n")
    assert found.rewrites, f"{rule} does not apply to its own example"
    for sentence in found.rewrites:
        print(re.sub(r"^\w+: | (Saves about|No saving) .*", "", sentence))
