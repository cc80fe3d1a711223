"""The text of a PDF, through pypdf."""

import logging
from collections.abc import Iterator

from rlmc.errors import Refused
from rlmc.notices import notice
from rlmc.phrases import counted
from rlmc.sources.extras import need
from rlmc.sources.file import File, Unreadable
from rlmc.sources.formats import ocr
from rlmc.sources.formats.archives import parsing


def pages(file: File) -> Iterator[str]:
    texts = list(_own_texts(file))
    blank = [number for number, text in enumerate(texts, 1) if not text]
    if blank and file.options.ocr:
        for number, text in ocr.read(file, blank).items():
            texts[number - 1] = text
    elif blank and len(blank) == len(texts) and not file.found:
        raise Refused(f"{file.name} holds no text. If it is a scan, pass {ocr.FLAG} to run OCR.")
    elif blank:
        notice(
            f"{file.name}: {counted(len(blank), 'page')} of {len(texts)}, from page {blank[0]}, "
            f"gave no text. Scanned pages need OCR: {ocr.FLAG}."
        )
    yield from texts


def _own_texts(file: File) -> Iterator[str]:
    pypdf = need("pypdf", "pdf", f"Reading {file.name}")
    library = logging.getLogger("pypdf")
    if not library.handlers:  # or else its remarks on each repair go straight to stderr
        library.addHandler(logging.NullHandler())
    with parsing(file, "a PDF") as stream:
        try:
            for page in pypdf.PdfReader(stream).pages:
                yield page.extract_text().strip()
        except pypdf.errors.FileNotDecryptedError:
            raise Unreadable(f"{file.name} has a password. Save a copy without one.") from None
