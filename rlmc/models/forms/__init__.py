"""The wire format. A form packs a task's items into requests and reads answers from replies."""

from rlmc.ir.tasks import Task
from rlmc.models.endpoint import Endpoint
from rlmc.models.forms.base import Form, Item
from rlmc.models.forms.pairs import PairForm
from rlmc.models.forms.plain import EmbeddedForm, PromptForm
from rlmc.models.forms.reduce import ReduceForm
from rlmc.models.forms.rows import JsonForm, LineForm, fits_a_line
from rlmc.models.forms.scores import scoring_form

__all__ = ["Form", "Item", "form_for"]


def form_for(task: Task, endpoint: Endpoint) -> Form:
    if task.scored:
        return scoring_form(task, endpoint)
    if endpoint.embedded:
        return EmbeddedForm(task, endpoint)
    if task.kind in ("join", "resolve"):
        return PairForm(task, endpoint)
    if task.kind == "reduce":
        return ReduceForm(task, endpoint)
    if task.kind == "prompt" and task.pack == 1:
        return PromptForm(task, endpoint)
    return LineForm(task, endpoint) if fits_a_line(task) else JsonForm(task, endpoint)
