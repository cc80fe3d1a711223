"""A small program, and rules that answer it."""

from typing import Literal

from rlmc.testing import fake_model

RULES = {"Odd or even?": lambda text: "odd" if int(text.split()[-1]) % 2 else "even"}
MARKUP = "</pre></td></title><script>document.title='ran'</script><img src=x id=marker>\"'&amp; 1"


def parity(P):
    return P.lines().map_llm("Odd or even? {text}", kind=Literal["odd", "even"])


def items(numbers):
    return [f"item {number}" for number in numbers]


def model():
    return fake_model(RULES, price=(0.25, 2))
