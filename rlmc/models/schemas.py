"""JSON schemas: a plain one that every provider takes, a sketch for the prompt, and a size."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter

from rlmc.ir.tasks import Output
from rlmc.ir.values import as_text, encode
from rlmc.models.replies import choice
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
_SHORT_TYPES = {"boolean": 1, "null": 1, "integer": 2, "number": 4}  # with their tokens


def object_schema(fields: Mapping[str, Output]) -> Json:
    adapters: Sequence[Any] = [(name, "validation", out.adapter) for name, out in fields.items()]
    schemas, shared = TypeAdapter.json_schemas(adapters)
    properties = {name: schema for (name, _), schema in schemas.items()}
    return _with_entries({"type": "object", "properties": properties, **shared})


def _with_entries(schema: Json) -> Json:
    """Each dict as a list of keys and values: an object with no properties can come back empty."""
    if _is_dict(schema):
        key, value = schema.get("propertyNames", {}) | {"type": "string"}, _dict_values(schema)
        entry = {"key": {"$ref": key["$ref"]} if "$ref" in key else key, "value": value}
        kept = {"description": "description", "minProperties": "minItems"}
        kept["maxProperties"] = "maxItems"
        bounds = {new: schema[old] for old, new in kept.items() if old in schema}
        schema = {"type": "array", "items": {"type": "object", "properties": entry}, **bounds}
    return _each_part(schema, _with_entries)


def _is_dict(schema: Json) -> bool:
    return schema.get("type") == "object" and "properties" not in schema


def _dict_values(schema: Json) -> Json:
    parts = [schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]
    return next((part for part in parts if isinstance(part, dict)), {})


def _each_part(schema: Json, change: Callable[[Json], Json]) -> Json:
    result = dict(schema)
    for key, part in schema.items():
        if key in ("items", "additionalProperties") and isinstance(part, dict):
            result[key] = change(part)
        elif key in ("anyOf", "oneOf", "prefixItems"):
            result[key] = list(map(change, part))
        elif key in ("properties", "$defs"):
            result[key] = {name: change(each) for name, each in part.items()}
    return result


def convert(value: Any, output: Output, to_wire: bool = False) -> Any:
    """A value from a reply as its type has it: labels spelt as declared, and entries as dicts.

    With `to_wire`, dicts become entries instead. What fits no type is left for pydantic to refuse.
    """
    shared = output.schema.get("$defs", {})

    def alternatives(schemas: Sequence[Json]) -> Iterator[Json]:
        for schema in schemas:
            parts = [shared[schema["$ref"].rpartition("/")[2]]] if "$ref" in schema else []
            parts += _choices(schema)
            yield from alternatives(parts) if parts else [schema]

    def walk(value: Any, schemas: Sequence[Json]) -> Any:
        if not isinstance(value, str | list | dict):
            return value
        kinds = list(alternatives(schemas))
        if isinstance(value, str):
            return _label(value, kinds)
        dicts = list(filter(_is_dict, kinds))
        if isinstance(value, list):
            lists = [kind for kind in kinds if kind.get("type") == "array"]
            is_entries = all(isinstance(e, dict) and e.keys() == {"key", "value"} for e in value)
            if to_wire or not (dicts and is_entries and (value or not lists)):
                return [walk(v, [_item(each, at) for each in lists]) for at, v in enumerate(value)]
            pairs = [(as_text(entry["key"]), entry["value"]) for entry in value]
        else:
            pairs = list(value.items())
        records = [kind["properties"] for kind in kinds if "properties" in kind]
        keys = [*records, *(kind.get("propertyNames", {}) for kind in dicts)]
        values = list(map(_dict_values, dicts))
        found = {
            key if records else walk(key, keys): walk(
                part, [*(fields[key] for fields in records if key in fields), *values]
            )
            for key, part in pairs
        }
        if len(found) < len(pairs):
            raise ValueError(f"{output.name} has the same key twice")
        if to_wire and dicts and not records:
            return [{"key": key, "value": part} for key, part in found.items()]
        return found

    try:
        return walk(value, [output.schema])
    except RecursionError:
        raise ValueError(f"{output.name} is nested too deeply") from None


def _item(array: Json, position: int) -> Json:
    fixed = array.get("prefixItems", ())
    return dict(fixed[position] if position < len(fixed) else array.get("items") or {})


def _label(text: str, kinds: Sequence[Json]) -> Any:
    """The label that the text spells, unless its type also takes any text."""
    known = [label for kind in kinds for label in labels(kind)]
    is_free = any(kind.get("type", "string") == "string" and not labels(kind) for kind in kinds)
    if known and not is_free and text not in known:
        with suppress(ValueError):
            return choice(text, {str(label): label for label in known})
    return text


def plain(schema: Json) -> Json:
    """Providers differ on bounds and formats, so the prompt states them and pydantic checks."""
    result: Json = {key: schema[key] for key in ("type", "enum", "$ref") if key in schema}
    if "const" in schema:
        result["enum"] = [schema["const"]]
    if choices := _choices(schema):
        result["anyOf"] = list(map(plain, choices))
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
    if not schema:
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
    own = {key: part for key, part in schema.items() if key != "$defs"}
    return _each_part(own, lambda part: inline(part, shared))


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
    return _SHORT_TYPES.get(schema.get("type", ""), _TEXT_TOKENS)


def is_open_ended(schema: Json) -> bool:
    """Whether a value may grow with the row that it answers, as a translation does."""
    parts = [*_choices(schema), *schema.get("properties", {}).values()]
    if parts:
        return any(map(is_open_ended, parts))
    return not labels(schema) and schema.get("type") not in _SHORT_TYPES


def _choices(schema: Json) -> list[Json]:
    return list(schema.get("anyOf") or schema.get("oneOf") or ())
