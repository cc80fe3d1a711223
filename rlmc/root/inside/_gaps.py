# mypy: ignore-errors
"""What rewritten code calls in place of the things that Monty lacks."""

import re


def sub(owner, *args, **options):
    """`re.sub` and `Pattern.sub`, whose replacement may be a function."""
    if type(owner) is type(re):
        return _substitute(False, *args, **options)[0]
    if isinstance(owner, re.Pattern):
        return _substitute(False, owner, *args, **options)[0]
    return owner.sub(*args, **options)


def subn(owner, *args, **options):
    if type(owner) is type(re):
        return _substitute(True, *args, **options)
    if isinstance(owner, re.Pattern):
        return _substitute(True, owner, *args, **options)
    return owner.subn(*args, **options)


def _substitute(counts, pattern, repl, string, count=0, flags=0):
    pattern = pattern if isinstance(pattern, re.Pattern) else re.compile(pattern, flags)
    if isinstance(repl, str) and not counts:
        return pattern.sub(repl, string, count), None
    matches = list(pattern.finditer(string))[: count or None]
    if isinstance(repl, str):
        return pattern.sub(repl, string, count), len(matches)
    pieces, at = [], 0
    for match in matches:
        pieces += [string[at : match.start()], repl(match)]
        at = match.end()
    return "".join(pieces) + string[at:], len(matches)


def maketrans(old, new="", dropped=""):
    changes = old if isinstance(old, dict) else dict(zip(old, new, strict=True))
    changes = {**changes, **dict.fromkeys(dropped)}
    return {ord(key) if isinstance(key, str) else key: value for key, value in changes.items()}


def translate(text, table):
    if not isinstance(text, str):
        return text.translate(table)
    changes = {chr(k): chr(v) if isinstance(v, int) else v or "" for k, v in table.items()}
    return "".join([changes.get(character, character) for character in text])


def isocalendar(day):
    from collections import namedtuple

    parts = [int(part) for part in day.strftime("%G %V %u").split()]
    return namedtuple("IsoCalendarDate", "year week weekday")(*parts)
