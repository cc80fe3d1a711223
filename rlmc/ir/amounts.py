"""Numbers as people write them: `$1,200.50`, `1.200,50 €`, `(40)` or `12%`."""

from typing import Any

import regex

_UNIT = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|%)"
_AMOUNT = regex.compile(
    rf"(?<open>\()?(?|(?<minus>[-−])?(?:{_UNIT}\s?)?|{_UNIT}\s?(?<minus>[-−]))"
    rf"(?<digits>[0-9](?:[0-9.,'’\s]{{0,60}}[0-9])?)(?:\s?{_UNIT})?(?(open)\))"
)
_GROUPED = regex.compile(r"[0-9]+|[0-9]{1,3}(?:\D[0-9]{2,3})*\D[0-9]{3}")
_AMBIGUOUS = regex.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_POINT_CURRENCIES = "$£¥₹"


def looks_like_amount(text: str) -> bool:
    try:
        to_float(text, ".")
    except ValueError:
        return bool(_AMOUNT.fullmatch(text.strip())) and text.count(",") == 1
    return True


def to_float(value: Any, decimal: str | None = None) -> float:
    """Python's `float`, which also reads an amount. `decimal` is the mark before its fraction."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"the decimal mark is '.' or ',', not {decimal!r}")
    if not isinstance(value, str):
        return float(value)
    if decimal != ",":
        try:
            return float(value)
        except ValueError:
            pass
    if found := _AMOUNT.fullmatch(value.strip()):
        whole, mark, fraction = found["digits"].partition(decimal or _mark(found["digits"], value))
        if _GROUPED.fullmatch(whole) and (fraction.isdigit() or not mark):
            size = float(f"{''.join(filter(str.isdigit, whole))}.{fraction}")
            return -size if found["open"] or found["minus"] else size
    raise ValueError(f"could not convert string to float: {value!r:.80}")


def _mark(digits: str, text: str) -> str:
    if _AMBIGUOUS.fullmatch(digits):
        if not any(sign in text for sign in _POINT_CURRENCIES):
            raise ValueError(
                f"{text!r} could be thousands or a fraction. Give the decimal mark, as in "
                "float(x, '.') or float(x, ',')"
            )
        return "."
    last = max(".,", key=digits.rfind)
    return last if digits.count(last) <= 1 else ".,".replace(last, "")
