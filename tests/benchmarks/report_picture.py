"""Draw docs/report.png: python -m tests.benchmarks.report_picture docs/report.png

The tickets are made up, and the simulated provider answers them by rule.
"""

import random
import sys
import tempfile
import time
from pathlib import Path
from typing import Literal

import rlmc
from rlmc.cli.main import main
from tests.provider import Provider, Reject
from tests.report.browser import chromium

TROUBLES = {
    "billing": ["I was charged twice for order {}.", "Invoice {} shows the wrong tax rate."],
    "delivery": ["Order {} has not arrived.", "The box for order {} came crushed and wet."],
    "account": ["The reset link for account {} has expired.", "Please close account {}."],
}


@rlmc.program
def triage_tickets(P):
    return (
        P.rows()
        .filter_llm("Does this need an answer today? {body}")
        .using(name="urgent")
        .map_llm("Which team should take this? {body}", team=Literal[*TROUBLES])
        .where("plan != 'free'")
        .group_by("team")
        .agg(tickets="count()")
    )


def tickets(count):
    draw = random.Random(1)
    texts = [text for some in TROUBLES.values() for text in some]
    for _ in range(count):
        body = draw.choice(texts).format(draw.randrange(1000, 1700))
        yield {"plan": draw.choices(["free", "team", "business"], [3, 4, 3])[0], "body": body}


def team(body):
    return next(name for name, some in TROUBLES.items() for text in some if text[:6] == body[:6])


def respond(call):
    time.sleep(random.Random(call.number).uniform(0.35, 0.9))
    if call.number in (31, 48):
        raise Reject(503)


def picture(folder, out):
    rules = {"answer today": lambda body: "rder" in body or "reset" in body, "Which team": team}
    with Provider(rules, before=respond) as provider:
        for count in (800, 6000):  # the first run leaves some answers in the cache
            options = {"model": provider.model("simulated"), "cache": folder, "concurrency": 8}
            rlmc.run(triage_tickets, list(tickets(count)), budget=rlmc.Budget(usd=0.05), **options)
    main(["report", "--cache", str(folder), "--out", str(folder / "report.html")])
    chromium(folder / "report.html", f"--screenshot={out}", "--window-size=1120,900")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        picture(Path(folder), Path(sys.argv[1]).resolve())
