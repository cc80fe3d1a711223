# mypy: ignore-errors
"""What rewritten code calls in place of the things that Monty lacks."""

import _re


def sub(owner, *args, **options):
    """`Pattern.sub`, as `re.sub` does it."""
    if isinstance(owner, _re.Pattern):
        return _re.sub(owner, *args, **options)
    return owner.sub(*args, **options)


def subn(owner, *args, **options):
    if isinstance(owner, _re.Pattern):
        return _re.subn(owner, *args, **options)
    return owner.subn(*args, **options)


def maketrans(old, new="", dropped=""):
    changes = old if isinstance(old, dict) else dict(zip(old, new, strict=True))
    changes = {**changes, **dict.fromkeys(dropped)}
    return {ord(key) if isinstance(key, str) else key: value for key, value in changes.items()}


def translate(text, table):
    if not isinstance(text, str):
        return text.translate(table)
    changes = {chr(k): chr(v) if isinstance(v, int) else v or "" for k, v in table.items()}
    return "".join([changes.get(character, character) for character in text])


def strptime(owner, text, form):
    """Monty's %Y takes a short year too, which misleads code that tries several formats."""
    found = owner.strptime(text, form)
    if "%Y" in form and found.year < 1000 and f"{found.year:04}" not in text:
        raise ValueError(f"time data {text!r} does not match format {form!r}")
    return found


def isocalendar(day):
    from collections import namedtuple

    parts = [int(part) for part in day.strftime("%G %V %u").split()]
    return namedtuple("IsoCalendarDate", "year week weekday")(*parts)
