"""`rlmc.Budget`, and the `with` block that puts runs and DSPy calls under it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Self

from rlmc.runtime.accounts import Caps
from rlmc.runtime.scopes import covered_by, surrounding_budgets

_blocks: ContextVar[tuple[AbstractContextManager[None], ...]] = ContextVar("blocks", default=())


class Budget(Caps):
    """Caps that are never passed. Runs that are given the same budget share it.

    `with budget:` covers every run and every plain DSPy call inside the block. `spent` is the
    `Usage` so far.

    Args:
        usd: dollars, at the model's price.
        calls: requests, retries included.
        tokens: input and output together.
        seconds: the time during which a run or a block is open.

    >>> rude = rlmc.program(lambda P: P.lines().filter_llm("Rude? {text}").count())
    >>> rows, model = [f"row {n}" for n in range(500)], fake_model({"Rude": True})
    >>> with rlmc.Budget(calls=2) as budget:
    ...     result = rlmc.run(rude, rows, model=model)
    >>> result.stopped, result.partial, budget.spent.calls
    ('calls', 100, 2)
    """

    def __enter__(self) -> Self:
        (block := charged_to(self)).__enter__()
        _blocks.set((*_blocks.get(), block))
        return self

    def __exit__(self, *_: object) -> None:
        *outer, block = _blocks.get()
        _blocks.set(tuple(outer))
        block.__exit__(None, None, None)

    def __repr__(self) -> str:
        return f"Budget({', '.join(f'{unit}={cap}' for unit, cap in self._caps.items())})"


@contextmanager
def charged_to(caps: Caps) -> Iterator[None]:
    from rlmc.runtime import metering  # it imports DSPy, which is slow

    metering.install()
    with covered_by((*surrounding_budgets(), caps), all_threads=True), caps._account.clock:
        yield
