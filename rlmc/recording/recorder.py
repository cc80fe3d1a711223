"""Keep a session's record: in a file of its own, or in one that many small runs share."""

import asyncio
import atexit
import logging
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlmc.errors import Refused
from rlmc.recording.capture import capture, described, keys_of, new_id
from rlmc.recording.folder import RecordFolder
from rlmc.recording.format import Record, Summary
from rlmc.recording.merging import merge
from rlmc.runtime.options import Options
from rlmc.runtime.session import Session

if TYPE_CHECKING:
    from rlmc.api.result import Result

_WRITE_SECONDS = 2  # a shared record is at most this far behind
_IDLE_SECONDS = 300  # after which a module's calls start a new record

_lock = threading.RLock()
_of_modules: dict[tuple[int, Path, str], "SharedRecord"] = {}
"""By process id, folder and title. A forked process must not overwrite its parent's record."""


async def keep(session: Session, ending: "Result | Exception") -> None:
    """Never raises."""
    is_refusal = isinstance(ending, Refused) and not session.ledger.spent.calls
    if session.journal.wanted and session.folder and not is_refusal:
        with _warn_on_error():
            if threading.main_thread().is_alive():
                await asyncio.to_thread(_write, session, ending, session.folder)
            else:  # Python is exiting, and its pools take no more work
                _write(session, ending, session.folder)


def _write(session: Session, ending: "Result | Exception", folder: Path) -> None:
    record, keys = capture(session, ending), keys_of(session)
    if shared := _shared_record(folder, record.summary):
        shared.add(record, keys)
    else:
        RecordFolder(folder).write(record, keys)


@contextmanager
def one_record(kind: str, title: str, options: Options) -> Iterator[dict[str, Any]]:
    """Every run in the block, and in DSPy's threads, goes into one record.

    `options` say where, and whether. What the block puts into the dict is kept with the record,
    and its "stopped" says why the work ended early, if it did.
    """
    import dspy

    session = Session(cache=options.get("cache"), record=options.get("record"))
    summary = Summary(new_id(), kind, title, time.time(), status="unfinished", runs=0)
    shared = SharedRecord(summary, session.folder if session.journal.wanted else None)
    details: dict[str, Any] = {}
    error = None
    try:
        with dspy.context(rlmc_record=shared):
            yield details
    except BaseException as raised:
        error = raised
        raise
    finally:
        shared.close(details, error)


class SharedRecord:
    """One record for many runs. It is rewritten at most every two seconds."""

    def __init__(self, summary: Summary, folder: Path | None) -> None:
        self.record = Record(summary)
        self._folder, self._keys = RecordFolder(folder) if folder else None, set[str]()
        self._timer: threading.Timer | None = None

    def add(self, part: Record, keys: Iterable[str]) -> None:
        with _lock:
            summary = self.record.summary
            merge(self.record, part)
            self._keys.update(keys)
            if summary.status == "complete":
                summary.status = part.summary.status
            is_first = summary.runs == part.summary.runs == 1
            self.record.details = part.details if is_first else {}
            if is_first:
                self._write()
            elif not self._timer:
                self._timer = threading.Timer(_WRITE_SECONDS, self.flush)
                self._timer.daemon = True
                self._timer.start()

    def add_call(self, session: Session) -> None:
        """For a plain DSPy call, such as an optimizer's request for a new instruction."""
        with _warn_on_error():
            self.add(capture(session, None), keys_of(session))

    def flush(self) -> None:
        """Write what was added since the last write, unless the folder has been deleted."""
        with _lock:
            if self._timer and self._folder and self._folder.path.is_dir():
                self._write()
            self._timer = None

    def close(self, details: dict[str, Any], error: BaseException | None) -> None:
        with _lock:
            record, summary = self.record, self.record.summary
            record.details, summary.seconds = details, time.time() - summary.started
            summary.stopped = details.pop("stopped", None)
            summary.status = "incomplete" if summary.stopped else "complete"
            if isinstance(error, KeyboardInterrupt) or summary.stopped == "interrupt":
                summary.status = "interrupted"
            elif error:
                summary.status, record.error = "failed", described(error)
            if summary.runs or summary.usage.calls or not error:
                self._write()
            self._timer = None

    def _write(self) -> None:
        if self._folder:
            with _warn_on_error():
                self._folder.write(self.record, self._keys)


def _shared_record(folder: Path, summary: Summary) -> SharedRecord | None:
    """An optimizer calls a module hundreds of times, so a module's calls share a record."""
    if not (dspy := sys.modules.get("dspy")):
        return None
    from rlmc.models.dspy_internals import calling_modules

    surrounding: SharedRecord | None = dspy.settings.get("rlmc_record")
    if surrounding or not (modules := calling_modules()):
        return surrounding
    title = getattr(getattr(modules[0], "function", None), "__name__", type(modules[0]).__name__)
    with _lock:
        for key, each in list(_of_modules.items()):
            ended = each.record.summary.started + each.record.summary.seconds
            if summary.started - ended > _IDLE_SECONDS:
                del _of_modules[key]
        fresh = SharedRecord(
            Summary(new_id(), summary.kind, title, summary.started, runs=0), folder
        )
        return _of_modules.setdefault((os.getpid(), folder, title), fresh)


@atexit.register
def _flush_all() -> None:
    for shared in list(_of_modules.values()):
        shared.flush()


@contextmanager
def _warn_on_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001 (whatever went wrong, the result must get back)
        logging.getLogger("rlmc").warning(
            f"The run's record was not kept ({described(error)}). Its result is unaffected. "
            "--no-record, or record=False, keeps none."
        )
