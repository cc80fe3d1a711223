"""Typed programs of LLM operators over inputs too big for a model, under a hard budget."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rlmc import display, moved

if TYPE_CHECKING:
    from rlmc.api.bound import query as query
    from rlmc.api.explanation import Explanation as Explanation
    from rlmc.api.result import Interrupted as Interrupted
    from rlmc.api.result import Result as Result
    from rlmc.api.running import arun as arun
    from rlmc.api.running import explain as explain
    from rlmc.api.running import run as run
    from rlmc.api.streaming import astream as astream
    from rlmc.api.streaming import stream as stream
    from rlmc.chat.memory import Memory as Memory
    from rlmc.errors import Error as Error
    from rlmc.errors import Incomplete as Incomplete
    from rlmc.errors import Refused as Refused
    from rlmc.inputs import load as load
    from rlmc.ir.images import Image as Image
    from rlmc.ir.quotes import Quote as Quote
    from rlmc.lang.handle import Input as Input
    from rlmc.lang.query import Query as Query
    from rlmc.lang.tasks import Labels as Labels
    from rlmc.models.model import Model as Model
    from rlmc.models.usage import Usage as Usage
    from rlmc.reviews.reviewing import review as review
    from rlmc.root.asking import aask as aask
    from rlmc.root.asking import ask as ask
    from rlmc.root.module import Root as Root
    from rlmc.root.rerun import rerun as rerun
    from rlmc.runtime.budget import Budget as Budget
    from rlmc.runtime.options import Options as Options
    from rlmc.runtime.outcomes import Failure as Failure
    from rlmc.store import Store as Store
    from rlmc.tuning.evaluation import Evaluation as Evaluation
    from rlmc.tuning.evaluation import evaluate as evaluate
    from rlmc.tuning.program import Program as Program
    from rlmc.tuning.program import program as program
    from rlmc.tuning.tuning import Tuning as Tuning
    from rlmc.tuning.tuning import tune as tune

__version__ = "0.2.0"

moved.install()
display.renderer = lambda value: import_module("rlmc.report.notebook").view(value)

# Names load on first use, so that `import rlmc` does not wait for DSPy.
_HOMES = {
    "Budget": "runtime.budget",
    "Error": "errors",
    "Evaluation": "tuning.evaluation",
    "Explanation": "api.explanation",
    "Failure": "runtime.outcomes",
    "Image": "ir.images",
    "Incomplete": "errors",
    "Input": "lang.handle",
    "Interrupted": "api.result",
    "Labels": "lang.tasks",
    "Memory": "chat.memory",
    "Model": "models.model",
    "Options": "runtime.options",
    "Program": "tuning.program",
    "Query": "lang.query",
    "Quote": "ir.quotes",
    "Refused": "errors",
    "Result": "api.result",
    "Root": "root.module",
    "Store": "store",
    "Tuning": "tuning.tuning",
    "Usage": "models.usage",
    "aask": "root.asking",
    "arun": "api.running",
    "ask": "root.asking",
    "astream": "api.streaming",
    "evaluate": "tuning.evaluation",
    "explain": "api.running",
    "load": "inputs",
    "program": "tuning.program",
    "query": "api.bound",
    "rerun": "root.rerun",
    "review": "reviews.reviewing",
    "run": "api.running",
    "stream": "api.streaming",
    "tune": "tuning.tuning",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rlmc' has no attribute {name!r}")
    return getattr(import_module(f"rlmc.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
