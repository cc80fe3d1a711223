"""A simulated model that is wrong about some rows until its prompt improves.

It shows that changes reach the wire and that the accounts add up. It says nothing of real models.
"""

import json
import re
from typing import Literal

import dspy

from tests.provider import Provider, text_of
from tests.wire import reply_by_rules

HINT = "Mind that a voucher is spam."
TEXTS = [f"{word} number {n}" for n in range(20) for word in ("prize", "voucher", "lunch")]
TABLE = [{"text": text, "kind": "ham" if "lunch" in text else "spam"} for text in TEXTS]


def kinds(P):
    return P.rows().map_llm("Sort this message. {text}", kind=Literal["spam", "ham"])


def is_spam(value, taught):
    return "prize" in str(value) or (bool(taught) and "voucher" in str(value))


def rules(taught):
    return {
        "": lambda value: "spam" if is_spam(value, taught) else "ham",
        "Is it junk?": lambda value: is_spam(value, taught),
    }


def is_run(call):
    return "Each line is an id and" in text_of(call.body["messages"][0])


def has_demos(call):
    return is_run(call) and len(call.body["messages"]) > 2


def write_instructions(call, names):
    """Fill in whichever fields an optimizer's signature asks for."""
    system = text_of(call.body["messages"][0])
    asked = system.partition("Your output fields are:")[2].partition("All interactions")[0]
    values = {"module_advice": json.dumps(dict.fromkeys(names, HINT))}
    fields = re.findall(r"^\d+\. `(\w+)`", asked, re.MULTILINE)
    if f"<{fields[0]}>" not in system:
        return json.dumps(dict.fromkeys(fields, HINT))
    return "\n".join(f"<{name}>{values.get(name, HINT)}</{name}>" for name in fields)


class World(Provider):
    """It learns from the hint or, with `from_demos`, from any demo. A warm sample may be lucky."""

    def __init__(self, rules=rules, from_demos=True, names=("operators['kind']",), **hooks):
        super().__init__({}, **hooks)
        self._rules, self._from_demos, self._names = rules, from_demos, names

    def _answer(self, call, messages, last, size):
        call.status, call.input_tokens = 200, size
        if is_run(call):
            taught = (
                HINT in call.prompt or (self._from_demos and has_demos(call)) or self.is_lucky(call)
            )
            schema = call.body.get("response_format", {}).get("json_schema", {}).get("schema")
            call.reply = reply_by_rules(self._rules(taught), text_of(messages[0]), last, schema)
        else:
            call.reply = write_instructions(call, self._names)
        if self.after:
            self.after(call)
        call.output_tokens = min(call.limit, len(call.reply) // 4 + 1)

    def is_lucky(self, call):
        """Every other time that the same prompt is sampled."""
        times = sum(other.body == call.body for other in self.calls)
        return bool(call.body.get("temperature")) and times % 2 == 0

    def lm(self):
        return dspy.LM("openai/sim", api_base=self.url, model_type="chat", api_key="k", cache=False)
