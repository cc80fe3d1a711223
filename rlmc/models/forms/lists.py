"""A short list of rows, answered with their ids in order."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Reply
from rlmc.models.forms.base import LEAF_TOKENS, Item
from rlmc.models.forms.reduce import ReduceForm
from rlmc.models.forms.rows import ID_TOKENS
from rlmc.models.replies import Reading

LIST_ROWS = 20
_IDS = re.compile(r"(?:.*:)?[\s\[`*]*(?:[0-9]{1,9}(?![0-9])[\s,;>.\[\]`*]*)+", re.DOTALL)


class ListForm(ReduceForm):
    def __init__(self, task: Task, endpoint: Endpoint) -> None:
        super().__init__(task, endpoint)
        self.schema, self.open_ended = None, False

    def list_rows(self, texts: Sequence[str]) -> int:
        """How many rows like these go into a list. A few long ones do not shorten them all."""
        sizes = sorted(map(self.size, texts[:: 1 + len(texts) // 200])) or [1]
        fitting = min(LEAF_TOKENS, self.room) // (sizes[len(sizes) * 9 // 10] + 2 * ID_TOKENS)
        return min(LIST_ROWS, self.task.pack or LIST_ROWS, fitting)

    def rules(self) -> str:
        return (
            "Each line is an id and a row as JSON. Rank the rows by that criterion. Reply with "
            "only their ids, each once, from the highest row to the lowest, with spaces between."
        )

    def subject(self, name: str) -> str:
        return f"a row's {name}"

    def write(self, pack: Sequence[Item], answers: Sequence[Mapping[str, Any]]) -> str:
        return " ".join(map(str, answers[0]["order"]))

    def likely_output(self, pack: Sequence[Item]) -> float:
        return ID_TOKENS * sum(len(item.parts) for item in pack)

    def ample_output(self, pack: Sequence[Item]) -> float:
        return 2 * self.likely_output(pack)

    def read(self, pack: Sequence[Item], reply: Reply) -> Reading[Row]:
        if reply.cut_off or not _IDS.fullmatch(reply.text):
            return {}
        order = [int(n) for n in re.findall("[0-9]+", reply.text.rpartition(":")[2])]
        given, wanted = Counter(order), Counter(range(1, len(pack[0].parts) + 1))
        if lacking := wanted - given:
            return {0: ValueError(f"it leaves out the ids {' '.join(map(str, lacking))}")}
        if extra := given - wanted:
            return {0: ValueError(f"it has too many of the ids {' '.join(map(str, extra)):.100}")}
        return {0: {"order": order}}
