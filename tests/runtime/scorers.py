"""Simulated models over rows such as "row 17", with the cheap one giving log-probabilities."""

import json
import math
import re
import uuid

import dspy
from dspy import lm15

import rlmc
from rlmc.testing import fake_model


def rows(size):
    return [f"row {n}" for n in range(size)]


def number(text):
    return int(text.split()[-1])


def watched(rule, price=(0, 0)):
    """A model that answers every question by `rule`, and the list of what it was sent."""
    sent = []

    def answer(*texts):
        sent.append(texts if len(texts) > 1 else texts[0])
        return rule(*map(number, texts))

    return fake_model({"?": answer}, price), sent


def scorer(odds):
    """`odds` gives {spelling: probability} for a row's number, or for both numbers of a pair."""
    engine = _Scorer(odds)
    return rlmc.Model(dspy.LM(f"cheap/{uuid.uuid4().hex}", engine=engine), price=(0, 0))


def yes_or_no(chance):
    return scorer(lambda *ns: {" yes": chance(*ns), " no": 1 - chance(*ns)})


class _Scorer:
    def __init__(self, odds):
        self.odds = odds

    def complete(self, request):
        tokens = []
        for id, row in re.findall(r"^(\d+) (.*)$", request.messages[-1].parts[0].text, re.M):
            value = json.loads(row)
            odds = self.odds(*map(number, value.values() if isinstance(value, dict) else [value]))
            best = max(odds, key=odds.get)
            top = [lm15.TopLogprob(word, math.log(p)) for word, p in odds.items() if p]
            said = lm15.TokenLogprob(best, math.log(odds[best]), top=tuple(top))
            tokens += [lm15.TokenLogprob(id, 0.0), said, lm15.TokenLogprob("\n", 0.0)]
        message = lm15.Message.assistant("".join(token.token for token in tokens))
        usage = lm15.Usage(input_tokens=10, output_tokens=len(tokens))
        return lm15.Response(None, request.model, message, "stop", usage, logprobs=tuple(tokens))

    def __deepcopy__(self, memo):
        return self
