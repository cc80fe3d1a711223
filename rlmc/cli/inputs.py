"""The INPUT arguments, and the flags that say how to read them."""

import argparse
import os
import re
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from rlmc.errors import Refused
from rlmc.sources.options import ReadOptions
from rlmc.sources.registry import FORMATS
from rlmc.sources.sql import is_database

if TYPE_CHECKING:
    from rlmc.sources.source import Source

_NAMED = re.compile(r"(\w[\w-]*)=(.*)", re.DOTALL)


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="a file, folder, glob, store or database URL, - for standard input, or NAME=PATH",
    )
    declare_options(parser)
    declare_database(parser)


def declare_database(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading a database").add_argument
    about = "the table or view to read; with named inputs, repeat it for each"
    add("--table", action="append", default=[], metavar="[INPUT=]NAME", help=about)
    about = "a query to read in place of a table"
    add("--sql", action="append", default=[], metavar="[INPUT=]TEXT", help=about)


def declare_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading files (needed only when a message asks)").add_argument
    add("--format", choices=FORMATS, metavar="NAME", help=f"one of {', '.join(FORMATS)}")
    add("--encoding", metavar="NAME", help="such as cp1250 or shift_jis")
    add("--delimiter", metavar="CHAR", help="the character between cells, or tab, space or none")
    add("--quote", metavar="CHAR", help="the character around cells, or none")
    add("--header", type=int, metavar="LINE", help="the line that names the columns, or 0 for none")
    add("--decimal", metavar="MARK", help="the decimal mark, . or ,")
    add("--sheet", metavar="NAME", help="a workbook's sheet, or the number of a page's table")
    add("--key", metavar="NAME", help="the key of a JSON object that holds the rows")
    add("--ocr", action="store_true", help="read the words in pictures and scanned pages")


def read_options(args: argparse.Namespace) -> dict[str, Any]:
    return {field.name: getattr(args, field.name) for field in fields(ReadOptions)}


def read(args: argparse.Namespace) -> "dict[str, Source]":
    """Paths with the same name form one input, and so do those with none."""
    from rlmc.inputs import load
    from rlmc.sources.paths import STDIN

    paths: dict[str, list[str]] = {}
    for word in args.inputs:
        named = None if os.path.lexists(word) else _NAMED.fullmatch(word)
        name, path = named.groups() if named else ("", word)
        paths.setdefault(name, []).append(path)
    if "" in paths and len(paths) > 1:
        raise Refused(
            f"{paths[''][0]} has no name, but other inputs do. Write each as NAME=PATH, "
            "and put quotes around a glob."
        )
    if sum(STDIN in words for words in paths.values()) > 1:
        raise Refused("Standard input can be given only once.")
    options = read_options(args)
    tables, queries = _by_input("--table", args.table, paths), _by_input("--sql", args.sql, paths)
    return {
        name: load(words, **options, table=tables.get(name), sql=queries.get(name))
        for name, words in paths.items()
    }


def _by_input(flag: str, values: list[str], paths: dict[str, list[str]]) -> dict[str, str]:
    """A value that names no input is for every database."""
    found: dict[str, str] = {}
    databases = [name for name, words in paths.items() if any(map(is_database, words))]
    for value in values:
        named = _NAMED.fullmatch(value)
        given = (
            {named[1]: named[2]}
            if named and named[1] in paths
            else dict.fromkeys(databases or paths, value)
        )
        if given.keys() & found.keys():
            raise Refused(f"{flag} is given twice for one input. Name each: {flag} INPUT=...")
        found |= given
    return found
