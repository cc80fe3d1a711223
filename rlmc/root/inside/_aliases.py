# mypy: ignore-errors
"""The names that root models have learnt from other libraries, such as rlms and dspy.RLM."""

import _rlmc

getters = {}  # for each global variable that the code has named, a function that gives its value


def llm_query(prompt, model=None):
    """The user chooses the model, so `model` is ignored."""
    return _rlmc.rlm(prompt)


def llm_query_batched(prompts, model=None):
    return _rlmc.rlm([prompts] if isinstance(prompts, str) else list(prompts))


def FINAL(value):
    """Unlike assigning `Final`, this ends the code at once."""
    _rlmc.host("final", _rlmc.plain(value))


def FINAL_VAR(name):
    if not isinstance(name, str):
        return FINAL(name)
    variables = globals()
    if name not in variables:
        raise NameError(f"there is no variable {name[:80]!r}. To give a value, call FINAL(value)")
    return FINAL(variables[name])


def SUBMIT(*values, **fields):
    given = [*values, *fields.values()]
    if not given or (values and fields):
        raise TypeError("SUBMIT takes the answer, as in SUBMIT(answer=value)")
    FINAL(given[0] if len(given) == 1 else fields or given)


def globals():
    found = {}
    for name, get in getters.items():
        try:
            if get() is not _rlmc.UNSET:
                found[name] = get()
        except NameError:
            pass
    return found
