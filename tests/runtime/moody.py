"""Stand-ins whose answer about a row depends on the request that it is in.

They make up their mistakes, so they show how rlmc treats mistakes, and nothing of any real model.
"""

import json
import uuid
import zlib

import dspy
from dspy import lm15

import rlmc
from rlmc.models.forms.base import SENDING
from rlmc.tokens import count_tokens

KINDS = ["billing", "delivery", "refund", "account", "product", "other"]


def tickets(count, start=0):
    return [f"Please look into my ticket, which has the number {n}" for n in range(start, count)]


def number(text):
    return int(text.split()[-1])


def kind(text):
    return KINDS[number(text) % 6]


def label(**options):
    kinds = rlmc.Labels(KINDS)
    return lambda P: P.lines().map_llm("What is it about? {text}", kind=kinds).using(**options)


def accuracy(result):
    rows = result.value if result.complete else result.partial
    return sum(row["kind"] == kind(row["text"]) for row in rows) / len(rows)


class Moody:
    """`say(values, position, pack)` gives an item's outputs. A pair stands at its left row."""

    def __init__(self, say):
        name = uuid.uuid4().hex[:8]  # so that two never share answers
        self._say, self.packs = say, []
        self.model = rlmc.Model(dspy.LM(f"fake/{name}", engine=self, cache=False), price=(0.25, 2))

    def complete(self, request):
        form, pack = SENDING.get()
        shown = form.shown(pack)
        values = [tuple(map(json.loads, item.parts)) for item in shown]
        texts = [request.system, *(part.text for turn in request.messages for part in turn.parts)]
        places = {first: at for at, first in enumerate(dict.fromkeys(v[0] for v in values))}
        self.packs.append(rows := Pack(places, texts[-1]))
        reply = form.write(shown, [self._say(v, places[v[0]], rows) for v in values])
        sent = sum(count_tokens(text) + 3 for text in texts)
        usage = lm15.Usage(input_tokens=sent, output_tokens=count_tokens(reply))
        return lm15.Response(None, request.model, lm15.Message.assistant(reply), "stop", usage)

    def dump_state(self):
        return {}

    def __deepcopy__(self, memo):
        return self


class Pack(list):
    def __init__(self, rows, body):
        super().__init__(rows)
        self._hash = zlib.crc32(body.encode())

    def luck(self, *values):
        """From 0 to 1, and the same whenever the request is, as at a temperature of 0."""
        return (
            zlib.crc32(repr(hash((zlib.crc32(repr(values).encode()), self._hash))).encode()) / 2**32
        )


def erring(chance):
    """It gives another label with `chance(position, size of the pack)`."""

    def say(values, position, pack):
        is_wrong = pack.luck(*values) < chance(position, len(pack))
        shift = 1 + int(5 * pack.luck("which", *values)) if is_wrong else 0
        return {"kind": KINDS[(number(values[0]) + shift) % 6]}

    return Moody(say)


def noisy(share):
    return erring(lambda position, size: share)


def tiring(after=12, share=1 / 3, noise=0):
    return erring(lambda position, size: share if position >= after else noise)
