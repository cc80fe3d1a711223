"""Databases, through SQLAlchemy. This module tells what names one, without importing it."""

import os
import re
from pathlib import Path

_SCHEME = re.compile(r"([a-z][a-z0-9_]*)(\+\w+)?://", re.IGNORECASE)
_NOT_DATABASES = ("http", "https", "ftp", "file", "s3", "gs", "chroma")
_HEADERS = {"sqlite": rb"SQLite format 3\0", "duckdb": rb"(?s).{8}DUCK.{4}\0{4}"}
_SUFFIXES = {".db": "sqlite", ".sqlite": "sqlite", ".sqlite3": "sqlite", ".duckdb": "duckdb"}


def is_database(place: str, may_be_new: bool = True) -> bool:
    return is_url(place) or file_dialect(place, may_be_new) is not None


def is_url(place: str) -> bool:
    found = _SCHEME.match(place)
    return bool(found and found[1].lower() not in _NOT_DATABASES)


def file_dialect(place: str, may_be_new: bool = True) -> str | None:
    """A file's first bytes decide. For a new or empty file, its suffix does."""
    path = os.path.expanduser(place)
    if os.path.exists(path) and not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return None
    if not os.path.exists(path) or not os.path.getsize(path):
        return _SUFFIXES.get(Path(path).suffix.lower()) if may_be_new else None
    with open(path, "rb") as file:
        start = file.read(20)
    return next((name for name, header in _HEADERS.items() if re.match(header, start)), None)
