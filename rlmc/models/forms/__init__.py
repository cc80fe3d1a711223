"""The wire format. A form packs a task's items into requests and reads answers from replies."""

from rlmc.ir.tasks import Task
from rlmc.models.endpoint import Endpoint
from rlmc.models.forms.base import Form, Item
from rlmc.models.forms.choices import ChoiceForm
from rlmc.models.forms.extract import ExtractForm, RivalsForm
from rlmc.models.forms.lists import ListForm
from rlmc.models.forms.pairs import PairForm
from rlmc.models.forms.plain import EmbeddedForm, PromptForm
from rlmc.models.forms.reduce import ReduceForm
from rlmc.models.forms.rows import JsonForm, LineForm
from rlmc.models.forms.scores import EmbeddedScores, LineScores
from rlmc.models.forms.themes import ThemesForm

__all__ = ["Form", "Item", "form_for"]

FORMS: tuple[type[Form], ...] = (
    *(ExtractForm, RivalsForm),
    *(ChoiceForm, EmbeddedScores, LineScores, EmbeddedForm),
    *(PairForm, ListForm, ThemesForm, ReduceForm, PromptForm, LineForm, JsonForm),
)
"""A task gets the first that takes it, so the special ones come before the general."""


def form_for(task: Task, endpoint: Endpoint) -> Form:
    return next(form for form in FORMS if form.takes(task, endpoint))(task, endpoint)
