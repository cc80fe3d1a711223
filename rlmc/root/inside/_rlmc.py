# mypy: ignore-errors
"""The sandbox's half of the language. Monty runs the files in this folder; the host never does.

Nothing here is trusted. The host checks whatever reaches it through `host(verb, ...)`.
"""

from typing import Annotated

host = None
texts = {}  # the inputs that were copied in, by name
sources = {}  # for each input, the list that stands for it in a recipe
classes = {}
UNSET = Ellipsis


def rlm(prompt, context=None, *, returns=None, samples=None):
    site = _loops[0].site if _loops else None
    if context is not None:
        context = context if isinstance(context, str) else _piece(context)
    if returns is not None:
        returns = [repr(returns), _fields()]
    return host("rlm", site, prompt, context, returns, samples)


def _piece(context):
    if isinstance(context, UncopiedInput):
        raise TypeError("context= takes a part of the input, not all of P")
    return plain(context)


class Quote:
    """An output type."""


def quote(kind, *args, **kwargs):
    """`Quote("words")` finds them in the input, unless the code has its own class of that name."""
    return host("quote", *args, *kwargs.values()) if kind is Quote else kind(*args, **kwargs)


def caveat(text):
    host("caveat", str(text))


def tool(name):
    return lambda *args, **kwargs: host("tool", name, plain(args), plain(kwargs))


def Labels(labels):
    if isinstance(labels, LazyQuery):
        return Annotated[str, {"labels_from": labels._recipe()}]
    return Annotated[str, {"labels": plain(labels)}]


def Field(**constraints):
    return constraints


def _fields():
    return {
        name: {field: repr(kind) for field, kind in each.__annotations__.items()}
        for name, each in classes.items()
    }


class LazyQuery:
    """A recipe. The host builds, checks and runs it when it is collected."""

    def __init__(self, source, steps):
        self._source, self._steps = source, steps

    def collect(self):
        return host("collect", self._recipe(), _fields())

    def _recipe(self):
        if self._source[0] == "input" and self._source is not sources.get(self._source[1]):
            raise ValueError("this query is about an input that is no longer open. Build it again")
        return [self._source, self._steps]

    def __iter__(self):
        return iter(self.collect())

    def __repr__(self):
        raise TypeError(
            "a query has no value until it is run, so it cannot be put into text. Call .collect() "
            "first, as in f'{rows.collect()}'."
        )


def shown(value):
    """Printing a query is harmless, unlike putting it into a prompt or an answer."""
    if isinstance(value, LazyQuery):
        return "<a query, which has no value until .collect()>"
    return value


def _operator(name):
    def method(self, *args, **kwargs):
        keywords = {key: _argument(value) for key, value in kwargs.items()}
        step = [name, [_argument(value) for value in args], keywords]
        return LazyQuery(self._source, [*self._steps, step])

    return method


_TYPES = ("Union", "UnionType", "_SpecialForm", "_AnyMeta")


def _argument(value):
    if isinstance(value, LazyQuery):
        return ["query", value._recipe()]
    kind = type(value).__name__
    if kind == "function":
        raise TypeError("Operators take expressions as strings, as in .where('len(text) > 80')")
    if isinstance(value, type) or kind in _TYPES or kind.endswith("Alias"):
        return ["type", repr(value)]
    if kind == "Pattern":
        flags = "".join(flag for flag, bit in (("i", 2), ("s", 16), ("x", 64)) if value.flags & bit)
        return ["value", f"(?{flags}){value.pattern}" if flags else value.pattern]
    return ["value", plain(value)]


class Views:
    """The methods that `P` has besides those of a string."""

    def __init__(self, source):
        self._source, self._steps = source, []


class UncopiedInput(Views):
    """Stands for an input that is still on the host."""

    def __getitem__(self, index):
        return self.__iter__()

    def __contains__(self, text):
        return self.__iter__()

    def __iter__(self):
        raise TypeError("'UncopiedInput' is not a string or a list")

    def __repr__(self):
        return self.__iter__()


def declare(views, operators):
    for name in views:
        setattr(Views, name, _operator(name))
    for name in operators:
        setattr(LazyQuery, name, _operator(name))


def open_inputs(names, new):
    """Returns `P` and `context`, with nothing copied in yet."""
    kept = {name: ["input", name] if name in new else sources[name] for name in names}
    texts.clear()
    sources.clear()
    sources.update(kept)
    P = {name: UncopiedInput(source) for name, source in kept.items()}
    return P.get("", P), UncopiedInput(sources.setdefault("", ["input", ""]))


def view(value):
    """What `value.lines()` and the like are called on. Any other value keeps its own methods."""
    if isinstance(value, str):
        for name, text in texts.items():
            if value is text:
                return Views(sources[name])
    return Views(["value", plain(value)]) if isinstance(value, (str, list)) else value


def query(items):
    """Rows from a list of dicts, or from a list of strings as the column `text`."""
    if isinstance(items, LazyQuery):
        return items
    if isinstance(items, (str, dict)):
        raise TypeError("query() takes a list of dicts or of strings")
    rows = [row if isinstance(row, dict) else {"text": row} for row in plain(list(items))]
    return Views(["value", rows]).rows()


_SCALARS = {"str", "int", "float", "bool", "NoneType", "date", "datetime", "time", "timedelta"}
_SEQUENCES = ("dict_keys", "dict_values", "dict_items", "range", "map", "filter", "deque")


def plain(value):
    """A value that can leave the sandbox. Monty would send anything else as its repr."""
    kind = type(value).__name__
    if kind in _SCALARS or kind == "Decimal":
        return value
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple([plain(item) for item in value])
    if isinstance(value, (set, frozenset)):
        return sorted([plain(item) for item in value], key=_order)
    if isinstance(value, list) or kind in _SEQUENCES or kind.endswith("iterator"):
        return [plain(item) for item in value]
    if isinstance(value, LazyQuery):
        return value.collect()
    if hasattr(value, "__dataclass_fields__") and not isinstance(value, type):
        return {name: plain(getattr(value, name)) for name in value.__dataclass_fields__}
    raise TypeError(f"a '{kind}' is not plain data. Use strings, numbers, dates, lists and dicts")


def _order(item):
    return (0, item, "") if isinstance(item, (int, float)) else (1, 0, str(item))


def answer(final):
    return [] if final is UNSET else [plain(final)]


def show(value):
    if value is not None:
        print(shown(value) if isinstance(value, (str, LazyQuery)) else repr(value))


# In a copy of the sandbox that runs ahead, the host raises KeyboardInterrupt(LATER) from a call
# that has no answer yet. That skips the rest of the iteration, and all that follows its loop.
LATER = "answered later"
_loops = []


class Loop:
    def __init__(self, site):
        self.site, self.skipped = site, False

    def __enter__(self):
        _loops.append(self)

    def __exit__(self, kind, error, traceback):
        _loops.pop()
        if self.skipped:
            raise KeyboardInterrupt(LATER)


class Iteration:
    def __enter__(self):
        pass

    def __exit__(self, kind, error, traceback):
        skips = kind is KeyboardInterrupt and str(error) == LATER
        if skips:
            _loops[-1].skipped = True
        return skips


def each(site, items, results):
    """A comprehension as a loop. `results(item)` is the list of what one item contributes."""
    found = []
    with Loop(site):
        for item in items:
            with Iteration():
                found.extend(results(item))
    return found


def until(stop, items, results):
    """As `each`, but it ends with the first result whose truth is `stop`, or with any if None."""
    for item in items:
        for result in results(item):
            if stop is None or bool(result) is stop:
                return [result]
    return []


# Monty's own map, filter, sorted, min and max cannot wait for the host.
def apply(site, function, *sequences):
    return iter(each(site, zip(*sequences), lambda items: [function(*items)]))  # noqa: B905


def keep(site, test, items):
    return iter(each(site, items, lambda item: [item] if test(item) else []))


def by_key(site, choose, items, key, **options):
    items = list(items)
    keys = each(site, items, lambda item: [key(item)])
    if not items:
        return choose(items, **options)
    chosen = choose(range(len(items)), key=lambda at: keys[at], **options)
    return [items[at] for at in chosen] if isinstance(chosen, list) else items[chosen]


def sort(site, items, **options):
    items[:] = by_key(site, sorted, items, **options)
