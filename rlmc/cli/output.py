"""Print a result: data on stdout, and how it went on stderr."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rlmc.api.result import Result, as_json, remedy, shortfall
from rlmc.cli.main import COMPLETE, INCOMPLETE, INTERRUPTED
from rlmc.cli.terminal import printable, say, show
from rlmc.ir.quotes import readable
from rlmc.ir.values import encode, jsonable
from rlmc.phrases import clipped, counted

_ROWS_ON_SCREEN = 200
_FAILURES_SHOWN = 5


def present(result: Result, as_data: bool) -> int:
    """Returns the exit status."""
    if as_data:
        show_json(as_json(result))
    elif result.partial is not None:
        show_value(result.partial)
    sys.stdout.flush()
    _sum_up(result)
    return exit_status(result.complete, result.stopped)


def exit_status(is_complete: bool, stopped: str | None) -> int:
    return COMPLETE if is_complete else INTERRUPTED if stopped == "interrupt" else INCOMPLETE


def show_json(value: Any) -> None:
    print(printable(json.dumps(jsonable(value), ensure_ascii=False), as_json=True))


def show_lines(rows: Sequence[Mapping[str, Any]]) -> None:
    """JSON Lines, flushed so that the next command in a pipe can start."""
    sys.stdout.write("".join(f"{printable(encode(row), as_json=True)}\n" for row in rows))
    sys.stdout.flush()


def show_value(value: Any) -> None:
    if _is_table(value):
        show_table(value)
    elif isinstance(value, Mapping) and any(map(_is_table, value.values())):
        for position, (name, part) in enumerate(value.items()):
            show(f"\n{name}:" if position else f"{name}:")
            show_value(part)
    elif isinstance(value, str):
        show(value)
    else:
        show(json.dumps(jsonable(value), ensure_ascii=False, indent=2))


def show_table(rows: Sequence[Mapping[str, Any]]) -> None:
    if not rows:
        say("(no rows)")
        return
    on_screen = sys.stdout.isatty()
    shown = rows[:_ROWS_ON_SCREEN] if on_screen else rows
    names = list(dict.fromkeys(name for row in shown for name in row))
    cells = [[_cell(row.get(name)) for name in names] for row in shown]
    numeric = [all(_is_number(row.get(name)) for row in shown) for name in names]
    if not on_screen:
        _show_columns([[_cell(name) for name in names], *cells], numeric)
        return
    table = Table(box=None, pad_edge=False)
    for name, right in zip(names, numeric, strict=True):
        table.add_column(Text(_cell(name)), justify="right" if right else "left", overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    Console().print(table)
    if len(shown) < len(rows):
        say(f"... and {counted(len(rows) - len(shown), 'more row')}. Use --out FILE or --json.")


def _show_columns(rows: list[list[str]], numeric: list[bool]) -> None:
    """For a pipe: one line a row, however long."""
    widths = [min(60, max(map(_width, column))) for column in zip(*rows, strict=True)]
    for row in rows:
        gaps = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        padded = zip(row, gaps, numeric, strict=True)
        print("  ".join(gap + c if right else c + gap for c, gap, right in padded).rstrip())


def _width(cell: str) -> int:
    return len(cell) if cell.isascii() else cell_len(cell)


def _sum_up(result: Result) -> None:
    for failure in result.failures[:_FAILURES_SHOWN]:
        say(f"rlmc: {failure.operator} failed on {_named(failure.row)}: {failure.error}")
    if len(result.failures) > _FAILURES_SHOWN:
        say(f"rlmc: {len(result.failures) - _FAILURES_SHOWN:,} more failed. --json lists them all.")
    for approximation in result.approximations:
        say(f"rlmc: Approximate: {approximation['message']}")
    if result.corrected:
        say(f"rlmc: {counted(result.corrected, 'answer')} came from the corrections.")
    if not result.complete:
        say(f"rlmc: INCOMPLETE: {shortfall(result)}.{remedy(result)}")
    if result.usage.calls:
        say(f"rlmc: {result.usage}")


def _named(row: Mapping[str, Any]) -> str:
    if {"text", "file", "line"} <= row.keys():
        return f"{row['file'] or 'line'}:{row['line']} {clipped(encode(row['text']), 120)}"
    return clipped(encode(row), 160)


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(row, Mapping) for row in value)


def _is_number(value: Any) -> bool:
    return value is None or (isinstance(value, int | float) and not isinstance(value, bool))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        value = round(value, 6) if abs(value) > 1e-3 else value
    plain = value if isinstance(value, str | int | float) else jsonable(readable(value))
    text = "" if value is None else plain if isinstance(plain, str) else encode(plain)
    return printable(text.replace("\n", "\\n").replace("\t", " "))
