"""A reading model and a root model for tests of `ask`."""

import rlmc
from tests.provider import Provider, text_of


class Models(Provider):
    """A reader that follows `rules`, and a root whose turns are scripted for each question."""

    def __init__(self, scripts, rules, **options):
        super().__init__({"# Each turn": "", **rules}, after=self._speak, **options)
        self.scripts = scripts

    def _speak(self, call):
        if call.body["model"] == "root":
            messages = call.body["messages"]
            question = text_of(messages[1]).partition("Question: ")[2]
            script = next(turns for cue, turns in self.scripts.items() if cue in question)
            turn = script[min(len(messages) // 2 - 1, len(script) - 1)]
            call.reply = turn[1:] if turn.startswith("!") else f"```python\n{turn}\n```"

    @property
    def turns(self):
        return [call for call in self.calls if call.body["model"] == "root"]

    @property
    def reads(self):
        return [call for call in self.calls if call.body["model"] != "root"]

    @property
    def told(self):
        """The last message of each of the root's requests."""
        return [text_of(call.body["messages"][-1]) for call in self.turns]

    @property
    def options(self):
        return {"model": self.model(), "root_model": self.model("root")}

    def ask(self, P="one\ntwo\nthree\n", question="What?", **options):
        return rlmc.ask(question, P, **self.options | options)

    def root_flags(self):
        root = [word.replace("--", "--root-") for word in self.flags("root")]
        return [*self.flags(), *root]
