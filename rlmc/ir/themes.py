"""The two questions behind cluster_llm: which themes these rows have, and which one a row has."""

from collections.abc import Mapping

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from rlmc.ir.subqueries import labels_type
from rlmc.ir.tasks import Output, Task

THEME, MEANING = "theme", "theme_meaning"
OTHER = {"other": "none of the other themes"}
MOST_THEMES = 50  # when no k is given


class Theme(TypedDict):
    name: str
    meaning: str


def proposing(task: Task) -> Task:
    return task.derived(kind="themes", outputs=(Output("themes", list[Theme]),))


def labelling(task: Task, themes: Mapping[str, str | None]) -> Task:
    return task.derived(outputs=(Output(THEME, labels_type({**themes, **OTHER})),))
