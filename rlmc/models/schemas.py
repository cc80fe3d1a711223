"""JSON schemas: a plain one that every provider takes, a sketch for the prompt, and a size."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter

from rlmc.ir.tasks import Output
from rlmc.ir.values import encode
from rlmc.tokens import count_tokens

Json = dict[str, Any]

_BOUNDS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "above {}",
    "exclusiveMaximum": "below {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "pattern": "matching {}",
    "format": "{}",
    "description": "{}",
}
_TEXT_TOKENS, _LIST_ITEMS = 20, 3  # guesses, for estimates and first output limits


def object_schema(fields: Mapping[str, Output]) -> Json:
    adapters: Sequence[Any] = [(name, "validation", out.adapter) for name, out in fields.items()]
    schemas, shared = TypeAdapter.json_schemas(adapters)
    properties = {name: schema for (name, _), schema in schemas.items()}
    return {"type": "object", "properties": properties, **shared}


def plain(schema: Json) -> Json:
    """Providers differ on bounds and formats, so the prompt states them and pydantic checks."""
    result: Json = {key: schema[key] for key in ("type", "enum", "$ref") if key in schema}
    if "const" in schema:
        result["enum"] = [schema["const"]]
    if choices := _choices(schema):
        result["anyOf"] = [plain(choice) for choice in choices]
    if schema.get("type") == "array":
        positions = schema.get("prefixItems")
        result["items"] = plain({"anyOf": positions} if positions else schema.get("items") or {})
    for key in ("properties", "$defs"):
        if key in schema:
            result[key] = {name: plain(part) for name, part in schema[key].items()}
    if "properties" in schema:
        result |= {"required": list(schema["properties"]), "additionalProperties": False}
    return result


def is_closed(schema: Json) -> bool:
    """Whether a plain schema spells everything out, as strict mode demands."""
    if not schema or (schema.get("type") == "object" and "properties" not in schema):
        return False
    parts = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    parts += [*schema.get("anyOf", ()), *([schema["items"]] if "items" in schema else ())]
    return all(map(is_closed, parts))


def inline(schema: Json, shared: Json | None = None) -> Json:
    """Replace references by what they refer to. A type that holds itself stops at its name."""
    shared = schema.get("$defs", {}) if shared is None else shared
    if reference := schema.get("$ref"):
        name = reference.rpartition("/")[2]
        found = shared.get(name, {"type": f"another {name}"})
        rest = {key: value for key, value in schema.items() if key != "$ref"}
        return inline(found | rest, {k: v for k, v in shared.items() if k != name})
    result = dict(schema)
    for key, part in schema.items():
        if key in ("items", "additionalProperties") and isinstance(part, dict):
            result[key] = inline(part, shared)
        elif key in ("anyOf", "oneOf", "prefixItems"):
            result[key] = [inline(each, shared) for each in part]
        elif key == "properties":
            result[key] = {name: inline(each, shared) for name, each in part.items()}
    return result


def labels(schema: Json) -> list[Any]:
    return list(schema.get("enum") or ([schema["const"]] if "const" in schema else ()))


def notes(schema: Json) -> str:
    found = [phrase.format(schema[key]) for key, phrase in _BOUNDS.items() if key in schema]
    return f" ({'; '.join(found)})" if found else ""


def sketch(schema: Json) -> str:
    """An inlined schema in few tokens, for servers that ignore or reject the real one."""
    if values := labels(schema):
        shape = "|".join(map(encode, values))
    elif choices := _choices(schema):
        shape = "|".join(map(sketch, choices))
    elif "properties" in schema:
        fields = (f"{encode(name)}:{sketch(part)}" for name, part in schema["properties"].items())
        shape = f"{{{','.join(fields)}}}"
    elif "prefixItems" in schema:
        shape = f"[{','.join(map(sketch, schema['prefixItems']))}]"
    elif schema.get("type") == "array":
        shape = f"[{sketch(schema.get('items') or {})},...]"
    elif isinstance(values_schema := schema.get("additionalProperties"), dict):
        shape = f"{{string:{sketch(values_schema)},...}}"
    else:
        shape = str(schema.get("type", "any"))
    return shape + notes(schema)


def likely_tokens(schema: Json) -> float:
    """The size of a value of an inlined schema."""
    if values := labels(schema):
        return sum(count_tokens(f" {value}") for value in values) / len(values)
    if choices := _choices(schema):
        return max(map(likely_tokens, choices))
    if "properties" in schema:
        fields = schema["properties"].items()
        return 1 + sum(count_tokens(name) + 2 + likely_tokens(part) for name, part in fields)
    if schema.get("type") == "array":
        return _LIST_ITEMS * (1 + likely_tokens(schema.get("items") or {}))
    return {"boolean": 1, "null": 1, "integer": 2, "number": 4}.get(
        schema.get("type", ""), _TEXT_TOKENS
    )


def is_open_ended(schema: Json) -> bool:
    """Whether a value may grow with the row that it answers, as a translation does."""
    parts = [*_choices(schema), *schema.get("properties", {}).values()]
    if parts:
        return any(map(is_open_ended, parts))
    return not labels(schema) and schema.get("type") not in ("boolean", "null", "integer", "number")


def _choices(schema: Json) -> list[Json]:
    return list(schema.get("anyOf") or schema.get("oneOf") or ())
