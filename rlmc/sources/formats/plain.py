"""The rows of a text file whose name does not say whether it holds JSON or CSV."""

import re

from rlmc.sources.file import File
from rlmc.sources.formats import delimited, jsonfile
from rlmc.sources.source import Table

_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*([\[\]{"]|\Z))')


def table(file: File, as_text: frozenset[str]) -> Table:
    read = jsonfile.table if _JSON.match(next(file.blocks())) else delimited.table
    return read(file, as_text)
