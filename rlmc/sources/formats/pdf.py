"""The text of a PDF, through pypdf."""

import logging
from collections.abc import Iterator

from rlmc.errors import Refused
from rlmc.notices import notice
from rlmc.phrases import counted
from rlmc.sources.extras import need
from rlmc.sources.file import File, Unreadable
from rlmc.sources.formats.archives import parsing


def pages(file: File) -> Iterator[str]:
    pypdf = need("pypdf", "pdf", f"Reading {file.name}")
    library = logging.getLogger("pypdf")
    if not library.handlers:  # or else its remarks on each repair go straight to stderr
        library.addHandler(logging.NullHandler())
    blank, number = [], 0
    with parsing(file, "a PDF") as stream:
        try:
            for number, page in enumerate(pypdf.PdfReader(stream).pages, 1):
                text = page.extract_text().strip()
                blank += [] if text else [number]
                yield text
        except pypdf.errors.FileNotDecryptedError:
            raise Unreadable(f"{file.name} has a password. Save a copy without one.") from None
    if blank and len(blank) == number and not file.found:
        raise Refused(f"{file.name} holds no text. If it is a scan, run OCR on it first.")
    if blank:
        notice(
            f"{file.name}: {counted(len(blank), 'page')} of {number}, from page {blank[0]}, "
            "gave no text. Scanned pages need OCR first."
        )
