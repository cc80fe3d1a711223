"""The texts that OCR has read, by a file's content, since a page takes seconds to read."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from rlmc.home import OCR_FOLDER, cache_folder
from rlmc.temporary import atomic_write


class OcrCache:
    def __init__(self, option: bool | str | os.PathLike[str] | None = None) -> None:
        """`option` is a run's `cache`. With False, texts last only as long as this object."""
        given = None if isinstance(option, bool) else option
        self._folder = None if option is False else cache_folder(given).absolute()
        self._option = self._folder if given else option
        self._unsaved: dict[str, dict[int, str]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return OcrCache, (self._option,)  # a worker has a default folder of its own

    def get(self, digest: str) -> dict[int, str]:
        """The pages that have been read, by number."""
        texts = dict(self._unsaved.get(digest, {}))
        for path in (self._folder / OCR_FOLDER / digest).glob("*.txt") if self._folder else ():
            with suppress(OSError, ValueError):  # a damaged page is read again
                texts[int(path.stem)] = path.read_text("utf-8")
        return texts

    def put(self, digest: str, texts: Mapping[int, str]) -> None:
        if self._folder:
            with suppress(OSError):
                (folder := self._folder / OCR_FOLDER / digest).mkdir(parents=True, exist_ok=True)
                for page, text in texts.items():
                    with atomic_write(folder / f"{page}.txt", 0o600, durable=False) as file:
                        file.write(text.encode())
                return
        self._unsaved.setdefault(digest, {}).update(texts)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """For the block, with the tasks and threads that it starts."""
        token = _in_use.set(self)
        try:
            yield
        finally:
            _in_use.reset(token)


_in_use: ContextVar[OcrCache] = ContextVar("ocr_cache")


def current_ocr_cache() -> OcrCache:
    """The run's, or outside any run the default one."""
    return _in_use.get(None) or OcrCache()
