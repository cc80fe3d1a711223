"""What a semantic operator asks of a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import pydantic

from rlmc.ir.values import encode

TaskKind = Literal["map", "filter", "join", "reduce", "rank", "resolve", "prompt"]
OnError = Literal["fail", "null"]


@dataclass(frozen=True)
class Output:
    name: str
    type: Any

    @cached_property
    def adapter(self) -> pydantic.TypeAdapter[Any]:
        return pydantic.TypeAdapter(self.type)

    @cached_property
    def schema(self) -> dict[str, Any]:
        return self.adapter.json_schema()

    def validate(self, value: Any) -> Any:
        """Turn a JSON value into the output's type. Raises ValueError."""
        return self.adapter.validate_json(encode(value))


@dataclass(frozen=True)
class Task:
    kind: TaskKind
    instruction: str
    """Plain text, as it is sent."""
    inputs: tuple[str, ...]
    """The columns that are sent."""
    outputs: tuple[Output, ...]
    name: str = ""
    """Names the operator in plans and failures, and names its predictor."""
    model: Any = None
    """A model or an alias. None means the run's model."""
    pack: int | None = None
    demos: tuple[Mapping[str, Any], ...] = ()
    """Worked examples, each with a value for every input and output."""
    on_error: OnError = "fail"
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """The program's parameters that the instruction names."""
    sampling: Mapping[str, Any] = field(default_factory=dict)
    """Overrides the model's settings. A `rollout_id` is not sent, but keeps answers apart."""
