"""The themes of a sample of rows, each of which is shown only as far as there is room."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from rlmc.ir.rows import Row
from rlmc.ir.values import encode
from rlmc.models import schemas
from rlmc.models.forms.base import Item, Parts
from rlmc.models.forms.chat import lines
from rlmc.models.forms.reduce import ReduceForm
from rlmc.models.forms.rows import row_layout
from rlmc.tokens import count_tokens

_THEME_TOKENS, _USUAL_THEMES = 22, 8
_LONGEST_NAME, _LONGEST_MEANING = 80, 400


@dataclass(frozen=True)
class ThemeRequest:
    """What one request asks. It is the first part of its item, and the rows are the others."""

    known: Mapping[str, str | None]
    most: int | None
    """How many more themes there may be."""
    characters: int
    """How much of a row's text is shown."""

    def about(self, rows: Sequence[str]) -> Parts:
        return encode(vars(self)), *rows

    @classmethod
    def of(cls, item: Item) -> Self:
        return cls(**json.loads(item.parts[0]))


class ThemesForm(ReduceForm):
    def rules(self) -> str:
        return (
            f"{row_layout(self.task)} Sort the rows into themes by that, the commonest first. "
            "Themes must not overlap. Give each a short name and a one-line meaning. Reply with "
            f"only compact JSON in this shape: {schemas.sketch(self._whole)}"
        )

    def body(self, pack: Sequence[Item]) -> str:
        asked = ThemeRequest.of(pack[0])
        said = [lines([_shortened(row, asked.characters) for row in pack[0].parts[1:]]), ""]
        if asked.known:
            said.append(
                f"These rows fit none of the themes so far, which are {encode(asked.known)}. "
                "Give only new themes, or an empty list if there are none."
            )
        said.append(f"Give at most {asked.most}." if asked.most else "Give as few as will do.")
        return "\n".join(said)

    def body_tokens(self, pack: Sequence[Item]) -> int:
        return count_tokens(self.body(pack))

    def likely_output(self, pack: Sequence[Item]) -> float:
        asked = ThemeRequest.of(pack[0]) if pack else ThemeRequest({}, None, 0)
        themes = 1 if asked.known else min(asked.most or _USUAL_THEMES, _USUAL_THEMES)
        return themes * _THEME_TOKENS

    def ample_output(self, pack: Sequence[Item]) -> float:
        most = (pack and ThemeRequest.of(pack[0]).most) or 2 * _USUAL_THEMES
        return min(2 * _THEME_TOKENS * (most + 1), self.endpoint.context / 5)

    def verify(self, item: Item, answer: Row) -> None:
        for theme in answer["themes"]:
            for part, longest in ("name", _LONGEST_NAME), ("meaning", _LONGEST_MEANING):
                if not 0 < len(theme[part].strip()) <= longest:
                    raise ValueError(f"each theme needs a {part} of 1 to {longest} characters")


def _shortened(row: str, characters: int) -> str:
    def cut(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: cut(part) for name, part in value.items()}
        text = value if isinstance(value, str) else encode(value)
        return value if len(text) <= characters else f"{text[:characters]}…"

    return row if len(row) <= characters else encode(cut(json.loads(row)))
