"""A progress bar in a notebook. It is plain HTML, so it needs no widgets."""

import html
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rlmc.api.prepared import PreparedQuery


@contextmanager
def progress(prepared: PreparedQuery) -> Iterator[Callable[[], None] | None]:
    """Yields the function that shows the bar, or None outside a notebook."""
    ipython = sys.modules.get("IPython")
    in_kernel = ipython and hasattr(ipython.get_ipython(), "kernel")
    is_cells_own = threading.current_thread() is threading.main_thread()
    if not (ipython and in_kernel and is_cells_own and prepared.asks_model):
        yield None
        return
    handle: Any = None

    def update() -> None:
        nonlocal handle
        (done, total), text = prepared.progress(), prepared.status()
        bar = f'<progress value="{done}" max="{total}"></progress> {html.escape(text)}'
        shown = {"text/html": bar, "text/plain": text}
        if handle:
            handle.update(shown, raw=True)
        else:
            handle = ipython.display.display(shown, raw=True, display_id=True)

    try:
        yield update
    finally:
        if handle:
            handle.update({"text/html": "", "text/plain": ""}, raw=True)
