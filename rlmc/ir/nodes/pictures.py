"""What cannot be asked about a picture, since it needs a text."""

from rlmc.errors import Refused
from rlmc.ir.images import Image
from rlmc.ir.quotes import inside
from rlmc.ir.rows import Schema
from rlmc.ir.tasks import Task
from rlmc.ir.types import holds_pictures

_BY_OCR = "give the pictures a text with --ocr (ocr=True in rlmc.load) and use P.pages()"


def check_pictures(task: Task, types: Schema, by_similarity: bool = False) -> None:
    """`types` are those of the task's inputs."""
    for name in (name for name, value in task.parameters.items() if any(inside(value, Image))):
        raise Refused(
            f"A parameter is written into the instruction as text, and {name} is a picture. "
            'Pass its path, and show it with derive(other="image(PARAMETER)").'
        )
    if not (pictures := [name for name, kind in types.items() if holds_pictures(kind)]):
        return
    if not all(any(inside(demo, Image)) for demo in task.demos):
        raise Refused(f"{pictures[0]} is a picture, so an example gives it as rlmc.Image(path).")
    if task.kind == "extract":
        why, instead = "extract_llm finds a quote for each value", "Use map_llm"
    elif task.has_quotes and len(pictures) == len(types):
        why, instead = "A Quote is checked against a text", "Ask for a str"
    elif task.kind == "cluster":
        why, instead = "cluster_llm reads a sample of texts", "Describe each with map_llm first"
    elif task.cascade and not task.cascade.cheap:
        why, instead = "The classifier learns from text", "Name a cheap model with cheap="
    elif by_similarity:
        why, instead = "candidates compares texts", "Describe each with map_llm first"
    else:
        return
    raise Refused(f"{why}, and {pictures[0]} is a picture. {instead}, or {_BY_OCR}.")
