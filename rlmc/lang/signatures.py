"""Read a `dspy.Signature` as the instruction of a semantic operator."""

from collections.abc import Mapping
from typing import Annotated, Any

import pydantic

from rlmc.errors import Refused
from rlmc.ir.tasks import TYPED_KINDS

_YES_OR_NO = ("filter", "join")


def read_signature(
    kind: str, signature: Any, parameters: Mapping[str, Any]
) -> tuple[list[str], dict[str, str], dict[str, Any]]:
    """The columns and parameters that it names, what its fields mean, and its outputs' types."""
    if hasattr(signature, "predictors"):
        raise Refused(
            f"{kind}_llm takes a signature, not a DSPy module. For what ChainOfThought does, add "
            ".using(reasoning=True)."
        )
    if kind not in TYPED_KINDS + _YES_OR_NO or not hasattr(signature, "output_fields"):
        either = " or a dspy.Signature" if kind in TYPED_KINDS + _YES_OR_NO else ""
        raise Refused(f"{kind}_llm takes an instruction as text{either}, not {signature!r:.100}.")
    fields = signature.input_fields
    notes = {name: text for name, field in fields.items() if (text := _description(field))}
    columns = _pair_columns([n for n in fields if n not in parameters]) if kind == "join" else {}
    for name, column in columns.items():  # the request calls them by their columns
        notes[name] = ", ".join(filter(None, [f"{{{column}}}", notes.get(name)]))
    names = [columns.get(name, name) for name in fields]
    if kind in _YES_OR_NO:
        return names, notes | _verdict(kind, signature.output_fields), {}
    return names, notes, {name: _type(field) for name, field in signature.output_fields.items()}


def _pair_columns(fields: list[str]) -> dict[str, str]:
    if all(name.startswith(("left_", "right_")) for name in fields):
        return {name: name.replace("_", ".", 1) for name in fields}
    if len(fields) == 2 and not any(name.startswith(("left_", "right_")) for name in fields):
        return {fields[0]: f"left.{fields[0]}", fields[1]: f"right.{fields[1]}"}
    raise Refused(
        f"It is not clear which side each of {', '.join(fields)} is on. Name a join's inputs as in "
        "left_name and right_name, or give just two: a left column, then a right one."
    )


def _verdict(kind: str, outputs: Mapping[str, Any]) -> dict[str, str]:
    """The output's name may be all that says what is asked, and the reply is a bare yes or no."""
    if [field.annotation for field in outputs.values()] != [bool]:
        raise Refused(
            f"A signature for {kind}_llm has one output, a bool, and this one has "
            f"{', '.join(outputs) or 'none'}. For other outputs use map_llm, and then where."
        )
    [(name, field)] = outputs.items()
    return {name: " ".join(filter(None, [_description(field), "(answer yes if this is true)"]))}


def _type(field: Any) -> Any:
    if not (_description(field) or field.metadata):
        return field.annotation
    described = pydantic.Field(description=_description(field))
    return Annotated[field.annotation, *field.metadata, described]


def _description(field: Any) -> str | None:
    text = (field.json_schema_extra or {}).get("desc") or field.description
    return None if not text or text.startswith("${") else str(text)
