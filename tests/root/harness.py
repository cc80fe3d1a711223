"""A workspace whose model is a function, for tests of the sandbox alone."""

import asyncio

from rlmc.errors import Error
from rlmc.inputs import bind
from rlmc.root.tools import Tool
from rlmc.root.workspace import Workspace


def oracle(prompt):
    """Any fixed function of the prompt will do, if its answers vary."""
    if "!" in prompt:
        raise RuntimeError("refused")
    return "abc"[sum(map(ord, prompt)) % 3]


class Waves:
    aliases = ()

    def __init__(self):
        self.waves = []

    @property
    def sent(self):
        return [prompt for wave in self.waves for prompt in wave]

    def ran_out(self):
        pass

    async def check(self, query, sources):
        pass

    def keep_quotes(self, quotes):
        pass

    async def remember(self, inputs, recipe, classes):
        pass

    async def send(self, calls):
        self.waves.append([call.prompt for call in calls])
        return {
            call: Error("refused") if "!" in call.prompt else oracle(call.prompt) for call in calls
        }


def run_turns(*turns, P="", seconds=600, **tools):
    """Returns each turn's result, and what was sent.

    The limit is by the clock, which runs on while a busy machine does other work, so it is ample.
    """

    async def main():
        given = {name: Tool(function) for name, function in tools.items()}
        async with Workspace.open(bind(P), given, seconds) as workspace:
            return [await workspace.run(turn, spender) for turn in turns]

    spender = Waves()
    return asyncio.run(main()), spender


def final(code, **options):
    [step], _ = run_turns(code, **options)
    assert step.error is None, step.error
    return step.final[0]


def in_cpython(code, **names):
    """The value of Final, what was printed, the error's type and the prompts, run in sequence."""
    asked, printed, error = [], [], None

    def rlm(prompt):
        asked.append(prompt)
        return oracle(prompt)

    def show(*values):
        printed.append(" ".join(map(str, values)) + "\n")

    space = {"rlm": rlm, "print": show, **names}
    try:
        exec(code, space)
    except (RuntimeError, LookupError, ValueError, StopIteration) as raised:
        error = type(raised).__name__
    return space.get("Final"), "".join(printed), error, asked
