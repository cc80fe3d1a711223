"""The text of a PDF, through pypdf."""

import logging
from collections.abc import Iterator

from rlmc.errors import Refused
from rlmc.notices import notice
from rlmc.phrases import counted
from rlmc.sources.document import blocks_of
from rlmc.sources.encoding import valid
from rlmc.sources.extras import need
from rlmc.sources.file import File

# What pypdf raises on a damaged file, besides its own errors.
_DAMAGE = (ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError)


def text(file: File) -> Iterator[str]:
    """A blank line parts the pages."""
    pypdf = need("pypdf", "pdf", f"Reading {file.name}")
    library = logging.getLogger("pypdf")
    if not library.handlers:  # or else its remarks on each repair go straight to stderr
        library.addHandler(logging.NullHandler())
    blank, number = [], 0
    with file.open() as stream:
        try:
            for number, page in enumerate(pypdf.PdfReader(stream).pages, 1):
                if found := valid(page.extract_text()).strip():
                    yield from blocks_of(found.replace("\r\n", "\n").replace("\r", "\n") + "\n\n")
                else:
                    blank.append(number)
        except pypdf.errors.FileNotDecryptedError:
            raise Refused(f"{file.name} has a password. Save a copy without one.") from None
        except (
            pypdf.errors.PyPdfError,
            pypdf.errors.DependencyError,
            ValueError,
            *_DAMAGE,
        ) as error:
            raise Refused(f"Cannot read {file.name} as a PDF: {error}.") from None
    if blank and len(blank) == number and not file.found:
        raise Refused(f"{file.name} holds no text. If it is a scan, run OCR on it first.")
    if blank:
        notice(
            f"{file.name}: {counted(len(blank), 'page')} of {number}, from page {blank[0]}, "
            "gave no text. Scanned pages need OCR first."
        )
