"""Build a task from an instruction and typed outputs, or from a DSPy signature."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import pydantic

from rlmc.errors import Refused
from rlmc.ir.images import Image
from rlmc.ir.patterns import Slot, split_template
from rlmc.ir.quote_search import find
from rlmc.ir.quotes import Quote, as_words, inside, texts_in
from rlmc.ir.subqueries import UNKNOWN_LABELS, labels_type, with_labels
from rlmc.ir.tasks import REASONING, Output, Task, as_asked
from rlmc.ir.values import encode, in_order, jsonable
from rlmc.lang.builder import Builder
from rlmc.lang.signatures import read_signature
from rlmc.lang.subqueries import labels_from


def Labels(labels: Mapping[str, str] | Iterable[str] | Builder) -> Any:
    """An output type that is one of `labels`. A mapping also says what each label means.

    A query gives them at run time: its first column, with meanings from its second.

    >>> Bird = rlmc.Labels({"owl": "hunts at night", "wren": "small and loud"})
    >>> program = lambda P: P.lines().map_llm("Which bird? {text}", bird=Bird).select("bird")
    >>> rlmc.run(program, "It hoots.", model=fake_model({"Which bird": "owl"})).value
    [{'bird': 'owl'}]
    """
    if isinstance(labels, Builder):
        return labels_from(labels)
    names = [] if isinstance(labels, str) else list(dict.fromkeys(in_order(labels)))
    if not names or not all(isinstance(name, str) and name.strip() for name in names):
        raise Refused(f"Labels takes a list of non-empty strings, or a dict, not {labels!r:.100}.")
    if not isinstance(labels, Mapping):
        return labels_type(dict.fromkeys(names))
    return labels_type({name: f"{meaning}" for name, meaning in labels.items()})


def make_task(
    kind: str, instruction: Any, outputs: Mapping[str, Any], parameters: Mapping[str, Any]
) -> Task:
    notes: dict[str, str] = {}
    if isinstance(instruction, str):
        template = instruction
        text, names = _read_instruction(instruction, parameters)
    else:
        names, notes, declared = read_signature(kind, instruction, parameters)
        template, outputs = instruction.instructions, {**declared, **outputs}
        text = restate(template, notes, {n: parameters[n] for n in names if n in parameters})
    inputs = tuple(name for name in names if name not in parameters)
    if not inputs:
        example = "{left.text} and {right.text}" if kind == "join" else "{text}"
        raise Refused(
            f"The instruction {text!r:.200} names no column, so no data would be sent. "
            f"Name one in braces, as in {example}."
        )
    used = {name: parameters[name] for name in names if name in parameters}
    typed = tuple(_output(name, annotation) for name, annotation in outputs.items())
    noted = tuple(notes.items())
    return Task(kind, text, inputs, typed, parameters=used, template=template, field_notes=noted)


def restate(instruction: str, notes: Mapping[str, str], parameters: Mapping[str, Any]) -> str:
    """Follow an instruction that has no slots with what its fields mean, and parameters' values."""
    stated = [*notes.items(), *((name, encode(value)) for name, value in parameters.items())]
    return "\n".join([instruction, *(f"{name}: {text}" for name, text in stated)])


def make_demos(task: Task, examples: Iterable[Any]) -> tuple[dict[str, Any], ...]:
    """Examples as JSON values and pictures. Each needs every input and every output of the task."""
    inputs = as_asked([task]).inputs
    needed = [*inputs, *(output.name for output in task.outputs)]
    demos = []
    for example in examples:
        given = dict(example) if hasattr(example, "keys") else {}
        if missing := [name for name in needed if name not in given]:
            raise Refused(f"The example {example!r:.200} lacks {', '.join(map(repr, missing))}.")
        demo = jsonable({name: as_words(given[name]) for name in needed})
        demo |= {name: given[name] for name in inputs if any(inside(given[name], Image))}
        if task.reasons and isinstance(given.get(REASONING), str):
            demo[REASONING] = given[REASONING]
        for output in task.outputs:
            try:
                value = output.validate(demo[output.name])
            except ValueError:
                raise Refused(f"The example {demo!r:.200} has an invalid {output.name}.") from None
            if any(inside(value, Quote)):
                _check_quotes(value, [given[name] for name in inputs])
                demo[output.name] = jsonable(as_words(value))
        demos.append(demo)
    return tuple(demos)


def _check_quotes(value: Any, inputs: list[Any]) -> None:
    """An example with an invented quote would teach the model to invent them."""
    for quote in inside(value, Quote):
        if not any(find(quote.text, text) for text in texts_in(jsonable(inputs))):
            raise Refused(f"An example's quote, {quote.text!r:.200}, is not in its own text.")


def _read_instruction(template: str, parameters: Mapping[str, Any]) -> tuple[str, list[str]]:
    names, parts, prose = [], [], 0
    for piece in split_template(template):
        if isinstance(piece, Slot):
            names.append(name := piece.text.strip())
            if name not in parameters:
                parts.append(f"{{{name}}}")
                continue
            value = parameters[name]
            piece = value if isinstance(value, str) else encode(value).strip('"')
        parts.append(piece)
        prose = len(parts) if piece.strip() else prose
    # In "Is this spam? {text}" the slot only says what to send, and need not be paid for.
    sentence, rest = "".join(parts[:prose]), "".join(parts[prose:])
    text = sentence if re.search(r"[.?!:\n。？！：][ \t]*$", sentence) else sentence + rest
    return text.strip(), list(dict.fromkeys(names))


def _output(name: str, annotation: Any) -> Output:
    output = Output(name, annotation)
    try:
        if not isinstance(annotation, str | list | tuple | dict) and output.schema is not None:
            _check_labels(output)
            return output
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation, TypeError) as error:
        if getattr(error, "code", None) in ("typed-dict-version", "class-not-fully-defined"):
            cause = str(error).partition("\n")[0]
            raise Refused(f"The type of the output {name} cannot be used. {cause}") from None
    raise Refused(
        f"The output {name}={annotation!r:.100} is not a type. Use str, bool, int, Literal[...], "
        "rlmc.Labels([...]) or a pydantic model. Options such as model and pack go in .using()."
    )


def _check_labels(output: Output) -> None:
    """A class is made before the run, so labels that come later cannot be put into it."""
    if UNKNOWN_LABELS in str(output.schema):
        known = Output(output.name, with_labels(output.type, lambda _: {"label": None}))
        if UNKNOWN_LABELS in str(known.schema):
            raise Refused(
                f"{output.name} has Labels(query) in a field of a class. Make that an output of "
                "its own: alone, in a list or with `| None`."
            )
