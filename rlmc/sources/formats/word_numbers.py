"""The numbers that Word shows before clauses and list items, such as 4.2 or (b).

A file holds only the rules for them. mammoth makes lists that each start again at 1, which would
put a wrong number on a contract's clauses.
"""

import re
from typing import Any

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}
_LEVELS = 9


class Numbering:
    def __init__(self, numbering: Any, styles: Any) -> None:
        self._lists = _by(numbering, "num", "numId")
        self._rules = _by(numbering, "abstractNum", "abstractNumId")
        self._styles = _by(styles, "style", "styleId")
        self._counts: dict[object, dict[int, int]] = {}
        self._restarted: set[tuple[str, int]] = set()

    def next_label(self, paragraph: Any) -> str:
        """Call this for each paragraph in turn. It is empty for one that has no number."""
        id, depth = (
            self._inherited(paragraph, "numId"),
            int(self._inherited(paragraph, "ilvl") or 0),
        )
        gone = (paragraph.find(f"{W}pPr/{W}rPr/{W}{change}") for change in ("del", "moveFrom"))
        if id not in self._lists or any(mark is not None for mark in gone):
            return ""
        rules, overrides = self._rules_of(id), _by(self._lists[id], "lvlOverride", "ilvl")
        levels = _by(rules, "lvl", "ilvl")
        for override in overrides.values():
            levels |= _by(override, "lvl", "ilvl")
        if (level := levels.get(str(depth))) is None or not 0 <= depth < _LEVELS:
            return ""
        # Lists that share their rules count on from one another, unless one says to restart.
        counts = self._counts.setdefault(rules, {})
        for above in range(depth):
            counts.setdefault(above, int(_value(levels.get(str(above)), "start") or 0))
        restart = _value(overrides.get(str(depth)), "startOverride")
        if depth in counts and not (restart and (id, depth) not in self._restarted):
            counts[depth] += 1
        else:
            counts[depth] = int(restart or _value(level, "start") or 0)
        self._restarted.add((id, depth))
        for below in range(depth + 1, _LEVELS):
            if _value(levels.get(str(below)), "lvlRestart") != "0":
                counts.pop(below, None)
        return _label(level, levels, counts)

    def _rules_of(self, id: str) -> Any:
        rules = self._rules.get(_value(self._lists[id], "abstractNumId"))
        if style := _value(rules, "numStyleLink"):
            return next((r for r in self._rules.values() if _value(r, "styleLink") == style), None)
        return rules

    def _inherited(self, paragraph: Any, name: str) -> str:
        """From the paragraph, its style, or a style that that one is based on."""
        holder, parent = paragraph, _value(paragraph, "pPr/pStyle")
        for _ in range(20):  # styles may be based on one another in a ring
            if (found := _value(holder, f"pPr/numPr/{name}")) or parent not in self._styles:
                return found
            holder = self._styles[parent]
            parent = _value(holder, "basedOn")
        return ""


def _label(level: Any, levels: dict[str, Any], counts: dict[int, int]) -> str:
    def number(mark: re.Match[str]) -> str:
        depth = int(mark[1]) - 1
        is_legal = level.find(f"{W}isLgl") is not None  # which shows Article IV's clause as 4.1
        style = "" if is_legal else _value(levels.get(str(depth)), "numFmt")
        return _spelled(counts.get(depth, 0), style)

    if _value(level, "numFmt") == "bullet":
        return "-"
    return re.sub("%([1-9])", number, _value(level, "lvlText")[:100]).strip()


def _spelled(number: int, style: str) -> str:
    if not style.endswith(("Letter", "Roman")) or not 0 < number < 4000:
        return {"none": "", "decimalZero": f"{number:02}"}.get(style, str(number))
    if style.endswith("Letter"):
        letters = chr(ord("a") + (number - 1) % 26) * ((number - 1) // 26 + 1)
    else:
        letters = ""
        for numeral, worth in _ROMAN.items():
            times, number = divmod(number, worth)
            letters += numeral * times
    return letters.upper() if style.startswith("upper") else letters


def _by(parent: Any, tag: str, key: str) -> dict[str, Any]:
    children = () if parent is None else parent.findall(f"{W}{tag}")
    return {child.get(f"{W}{key}"): child for child in children}


def _value(parent: Any, path: str) -> str:
    child = None if parent is None else parent.find(W + path.replace("/", f"/{W}"))
    return "" if child is None else str(child.get(f"{W}val", ""))
