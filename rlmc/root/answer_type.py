"""What `Final` has to be."""

import sys
from contextlib import suppress
from typing import Any

import pydantic
from pydantic_core import to_json

from rlmc.errors import Error, Refused
from rlmc.ir.values import encode

_TOO_DEEP = "Final cannot be written out: it is nested too deeply."


def unwritable(value: Any) -> str | None:
    """Why the value could not be printed or kept in a run's record, if it could not."""
    try:
        repr(value)
    except ValueError:
        digits = sys.get_int_max_str_digits()
        return f"Final cannot be written out: it holds a number of over {digits:,} digits."
    except RecursionError:
        return _TOO_DEEP
    try:
        to_json(value, bytes_mode="base64")
    except ValueError as error:
        return _TOO_DEEP if "depth" in str(error) else f"Final cannot be written out: {error}"
    return None


def validation_errors(name: str, error: pydantic.ValidationError) -> str:
    return "\n".join(
        f"{name}{''.join(f'[{part!r}]' for part in each['loc'])}: {each['msg']}, "
        f"but it is {each['input']!r:.100}"
        for each in error.errors()[:5]
    )


class AnswerType:
    def __init__(self, returns: Any = None) -> None:
        """With None, any plain value will do."""
        self._adapter: pydantic.TypeAdapter[Any] | None = None
        self.schema: str | None = None
        if returns is None or returns is Any:
            return
        try:
            if isinstance(returns, str | list | tuple | dict):
                raise TypeError
            self._adapter = pydantic.TypeAdapter(returns)
            self.schema = encode(self._adapter.json_schema())
        except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation, TypeError):
            raise Refused(
                f"returns is a type, such as int, list[str] or a pydantic model: {returns!r:.100}"
            ) from None

    def validate(self, value: Any) -> Any:
        """Raises Error, with a diagnostic for the model."""
        if not self._adapter:
            if value is None:
                raise Error("Final is None, which is no answer. If nothing was found, say so.")
            return value
        try:
            return self._adapter.validate_python(value)
        except pydantic.ValidationError as error:
            wrong = validation_errors("Final", error)
            raise Error(f"Final has the wrong type. Assign it again.\n{wrong}") from None

    def first(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        """Holds the first that would do as an answer, if any would."""
        for value in values:
            with suppress(Error):
                return (self.validate(value),)
        return ()
