import asyncio
import contextlib
import os
from pathlib import Path

import pytest

import rlmc
from tests.batch_provider import DIALECTS

RULES = {"even": lambda text: int(text.split()[-1]) % 2 == 0}
ROWS = [f"row {n}" for n in range(200)]
EVENS = [{"text": text} for text in ROWS[::2]]

each_dialect = pytest.mark.parametrize("dialect", DIALECTS)
each_api = pytest.mark.parametrize("dialect", ["compatible", "anthropic", "gemini"])


def evens(P):
    return P.documents().filter_llm("Is it even? {text}").select("text")


def run(provider, program=evens, rows=ROWS, **options):
    return rlmc.run(program, rows, model=provider.model(), batch=True, **options)


def stop_when(condition, provider, program=evens, rows=ROWS, **options):
    """Start a run, and interrupt it once the condition holds."""

    async def interrupted():
        running = rlmc.arun(program, rows, model=provider.model(), batch=True, **options)
        task = asyncio.create_task(running)
        while not (condition() or task.done()):
            await asyncio.sleep(0.005)
        assert task.cancel(), task.result()
        with contextlib.suppress(asyncio.CancelledError):
            await task

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rlmc.runtime.session.GRACE_SECONDS", 0.05)
        asyncio.run(interrupted())


def leave_a_job(provider, *arguments, **options):
    provider.held = True
    stop_when(lambda: provider.jobs, provider, *arguments, **options)
    provider.held = False


def is_creation(method, path):
    return method == "POST" and path.endswith(("batches", ":batchGenerateContent"))


def tickets():
    return sorted(Path(os.environ["RLMC_CACHE"], "batches").glob("*.json"))


def said(result, words):
    return any(words in note for note in result.notes)
