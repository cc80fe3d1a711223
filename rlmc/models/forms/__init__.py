"""The wire format. A form packs a task's items into requests and reads answers from replies."""

from rlmc.ir.tasks import Task
from rlmc.models.endpoint import Endpoint
from rlmc.models.forms.base import Form, Item
from rlmc.models.forms.choices import ChoiceForm
from rlmc.models.forms.embedded import EmbeddedForm
from rlmc.models.forms.extract import ExtractForm, RivalsForm
from rlmc.models.forms.lists import ListForm
from rlmc.models.forms.pairs import PairForm
from rlmc.models.forms.reduce import PromptForm, ReduceForm
from rlmc.models.forms.rows import JsonForm, LineForm, fits_a_line
from rlmc.models.forms.scores import EmbeddedScores, LineScores
from rlmc.models.forms.themes import ThemesForm

__all__ = ["Form", "Item", "form_for"]

_BY_KIND: dict[str, type[Form]] = {
    "choose": ChoiceForm,
    "extract": ExtractForm,
    "order": ListForm,
    "settle": RivalsForm,
    "themes": ThemesForm,
}
"""Any other kind of task gets the form for its shape."""


def form_for(task: Task, endpoint: Endpoint) -> Form:
    return _class_for(task, endpoint)(task, endpoint)


def _class_for(task: Task, endpoint: Endpoint) -> type[Form]:
    if endpoint.embedded:
        return EmbeddedScores if task.scored else EmbeddedForm
    if task.scored:
        return LineScores
    if task.kind in _BY_KIND:
        return _BY_KIND[task.kind]
    if task.kind == "prompt" and task.pack == 1:
        return PromptForm
    if task.shape == "row":
        return LineForm if fits_a_line(task) else JsonForm
    return PairForm if task.shape == "pair" else ReduceForm
