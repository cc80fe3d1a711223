"""DSPy's optimizers, with settings that suit a table of labelled rows.

Each runs on one thread: the rows of a candidate are answered together, whichever is asked for.
"""

import contextlib
import inspect
import io
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import dspy
from dspy.utils.callback import BaseCallback

from rlmc.errors import Refused, unknown
from rlmc.models.credentials import scrub
from rlmc.models.endpoint import Endpoint
from rlmc.models.routing import language_model
from rlmc.runtime.metering import described
from rlmc.sources.extras import need
from rlmc.tuning.leaderboard import Leaderboard, prompts_of
from rlmc.tuning.module import TunableModule, examples, metric, metric_with_feedback

Optimizer = str | Callable[[Callable[..., float]], Any]
"""A name, or a function from a DSPy metric to a DSPy optimizer."""

_DEMOS = {"metric_threshold": 1.0, "max_bootstrapped_demos": 4, "max_labeled_demos": 4}


class OptimizerFailed(Exception):
    """The optimizer raised an error, or could read no reply."""


@dataclass(frozen=True)
class Setup:
    module: TunableModule
    training: list[Any]
    validation: list[Any]
    seed: int

    @property
    def sets(self) -> dict[str, list[Any]]:
        return {"trainset": self.training, "valset": self.validation}


def _bootstrap(setup: Setup) -> Any:
    return dspy.BootstrapFewShot(metric, **_DEMOS).compile(setup.module, trainset=setup.training)


def _random_search(setup: Setup) -> Any:
    optimizer = dspy.BootstrapFewShotWithRandomSearch(metric, num_candidate_programs=6, **_DEMOS)
    return optimizer.compile(setup.module, **setup.sets)


def _mipro(setup: Setup) -> Any:
    optimizer = dspy.MIPROv2(metric, auto="light", seed=setup.seed, **_DEMOS)
    return optimizer.compile(setup.module, **setup.sets, program_aware_proposer=False)


def _gepa(setup: Setup) -> Any:
    optimizer = dspy.GEPA(
        metric_with_feedback,
        auto="light",
        reflection_lm=dspy.settings.lm,
        reflection_minibatch_size=min(10, len(setup.training)),
        seed=setup.seed,
    )
    return optimizer.compile(setup.module, **setup.sets)


def _simba(setup: Setup) -> Any:
    size = min(32, len(setup.validation))
    optimizer = dspy.SIMBA(metric=metric, bsize=size, num_candidates=4, max_steps=4)
    return optimizer.compile(setup.module, trainset=setup.validation, seed=setup.seed)


def _copro(setup: Setup) -> Any:
    optimizer = dspy.COPRO(metric=metric, breadth=5, depth=2, init_temperature=1.0)
    return optimizer.compile(setup.module, trainset=setup.validation)


SEARCH = "search"
STOCK: dict[str, Callable[[Setup], Any]] = {
    "bootstrap": _bootstrap,
    "random-search": _random_search,
    "mipro": _mipro,
    "gepa": _gepa,
    "simba": _simba,
    "copro": _copro,
}
_WRITERS = ("mipro", "gepa", "simba", "copro")


def writer(optimizer: Optimizer, find: Callable[[], Endpoint]) -> Endpoint | None:
    """The model that will write instructions, if the optimizer has any written."""
    if not isinstance(optimizer, str):
        if not callable(optimizer):
            raise Refused(
                "optimizer is a name, or a function such as lambda metric: dspy.X(metric)."
            )
        return None if (endpoint := find()).embedded else endpoint
    if optimizer not in (SEARCH, *STOCK):
        raise Refused(unknown("optimizer", optimizer, [SEARCH, *STOCK]))
    if optimizer == "mipro":
        need("optuna", "mipro", "The optimizer mipro")
    if optimizer not in _WRITERS:
        return None
    if (endpoint := find()).embedded:
        raise Refused(
            f"{optimizer} needs a model that can write instructions, which {endpoint.name} cannot. "
            "Name one with --model prompt=NAME or prompt_model=..., or give the default optimizer "
            "your own candidates with --instruction or instructions=[...]."
        )
    return endpoint


def optimize(
    leaderboard: Leaderboard, optimizer: Optimizer, endpoint: Endpoint | None, seed: int
) -> None:
    training, validation = leaderboard.split.training, leaderboard.split.validation
    setup = Setup(
        TunableModule(leaderboard),
        examples(leaderboard, training),
        examples(leaderboard, validation),
        seed,
    )
    replies = _ReplyWatcher(lm := endpoint and _lm(endpoint))
    callbacks = [*dspy.settings.callbacks, replies]
    with _quietly(), dspy.context(lm=lm, num_threads=1, trace=[], callbacks=callbacks):
        try:
            tuned = (
                STOCK[optimizer](setup) if isinstance(optimizer, str) else _own(optimizer, setup)
            )
            if not isinstance(tuned, TunableModule):
                raise TypeError(f"it returned {tuned!r:.60}, not the module that it was given")
        except Exception as error:
            leaderboard.check_budget()
            replies.require_one_readable()
            raise OptimizerFailed(f"The optimizer failed: {scrub(str(error)):.500}") from error
    leaderboard.submit(prompts_of(tuned.operators))
    replies.require_one_readable()


class _ReplyWatcher(BaseCallback):  # type: ignore[misc]
    """Watches the replies to an optimizer's own prompts, since most swallow a failure to parse."""

    def __init__(self, lm: Any) -> None:
        self._lm, self._calls = lm, set[str]()
        self._texts: list[str] = []
        self._parsed: list[bool] = []

    def on_lm_start(self, call_id: str, instance: Any, inputs: Any) -> None:
        if instance is self._lm:
            self._calls.add(call_id)

    def on_lm_end(self, call_id: str, outputs: Any, exception: Any = None) -> None:
        for output in outputs if call_id in self._calls and isinstance(outputs, list) else ():
            self._texts.append((output.get("text") if isinstance(output, dict) else output) or "")

    def on_adapter_parse_start(self, call_id: str, instance: Any, inputs: Any) -> None:
        self._texts.append(str(inputs.get("completion", "")))

    def on_adapter_parse_end(self, call_id: str, outputs: Any, exception: Any = None) -> None:
        self._parsed.append(exception is None)

    def require_one_readable(self) -> None:
        """GEPA parses nothing: it takes any text that is not blank as an instruction."""
        if self._texts and not any(self._parsed or map(str.strip, self._texts)):
            raise OptimizerFailed(
                "None of the replies to the optimizer's prompts could be read, so it wrote no "
                f"instruction. The last was {scrub(self._texts[-1])!r:.200}. Name a stronger model "
                "with --model prompt=NAME or prompt_model=..."
            )


def _own(make: Callable[[Callable[..., float]], Any], setup: Setup) -> Any:
    optimizer = make(metric)
    if isinstance(optimizer, dspy.GEPA) and optimizer.metric_fn is metric:
        optimizer.metric_fn = metric_with_feedback
    takes = inspect.signature(optimizer.compile).parameters
    return optimizer.compile(setup.module, **{k: v for k, v in setup.sets.items() if k in takes})


def _lm(endpoint: Endpoint) -> Any:
    lm = language_model(endpoint.model).copy(cache=False, rollout_id=None)
    return described(lm, endpoint.model)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Optimizers print every step, and stdout is for data."""
    logger = logging.getLogger("dspy")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logger.setLevel(level)
