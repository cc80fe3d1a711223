# mypy: ignore-errors
"""What rewritten code calls in place of the things that Monty lacks."""

import itertools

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


def method(owner, name, call):
    """`owner.name` as a value. `call(owner, ...)` calls it, if it is a built-in method."""
    if any(owner is kind for kind in (str, list, dict, set)):
        return call
    return getattr(owner, name, lambda *args, **options: call(owner, *args, **options))


class _Zip:
    def __init__(self, iterators):
        self._iterators = iterators

    def __iter__(self):
        return self

    def __next__(self):
        return tuple([next(each) for each in self._iterators])


def lazy_zip(*iterables, strict=False):
    if strict or not iterables:
        return zip(*iterables, strict=strict)
    return _Zip([iter(each) for each in iterables])


def lazy_enumerate(iterable, start=0):
    return lazy_zip(itertools.count(start), iterable)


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
