"""Builds a tree of dataclasses from plain values or command-line text, checking each against its annotation."""

import ast
import dataclasses
import difflib
import math
import types
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, TypeVar

from rcqa_jax.errors import InputError

T = TypeVar("T")

_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclasses.dataclass(frozen=True)
class Bound:
    holds: Callable[[float], bool]
    description: str


class Options(dict[str, Any]):
    """Settings with any names, each a Python literal or else text. It is hashable, as the rest of a config is."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self))


def flatten(tree: Any, prefix: str = "") -> dict[str, Any]:
    """Nested mappings or dataclasses as one mapping with dotted keys."""
    flat = {}
    for key, value in (vars(tree) if dataclasses.is_dataclass(tree) else tree).items():
        if isinstance(value, Mapping) or dataclasses.is_dataclass(value):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat


def build(cls: type[T], values: Mapping[str, Any]) -> T:
    """An instance of `cls` from dotted keys. What is not given keeps its default."""
    known, open_ended = flatten(cls()), _open_ended(cls)
    for key in values:
        if key in open_ended:
            raise InputError(f"{key} holds settings of its own; give each as {key}.NAME=VALUE")
        if key not in known and key.rpartition(".")[0] not in open_ended:
            namesakes = [other for other in known if other.rpartition(".")[2] == key.rpartition(".")[2]]
            close = namesakes or difflib.get_close_matches(key, known, n=1)
            hint = f"did you mean {' or '.join(close)}?" if close else "rcqa_jax/config/schema.py lists them all"
            raise InputError(f"there is no setting {key}; {hint}")
    return _build(cls, values, "")


def replace(instance: T, values: Mapping[str, Any]) -> T:
    return build(type(instance), {**flatten(instance), **values})


def _open_ended(cls: type, prefix: str = "") -> list[str]:
    keys = []
    for name, annotation in typing.get_type_hints(cls).items():
        if annotation is Options:
            keys.append(prefix + name)
        elif isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
            keys += _open_ended(annotation, f"{prefix}{name}.")
    return keys


def _build(cls: type[T], values: Mapping[str, Any], prefix: str) -> T:
    fields: dict[str, Any] = {}
    for name, annotation in typing.get_type_hints(cls, include_extras=True).items():
        key = prefix + name
        if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
            fields[name] = _build(annotation, values, f"{key}.")
        elif annotation is Options:
            own = sorted(other for other in values if other.startswith(f"{key}."))
            fields[name] = Options({other.removeprefix(f"{key}."): _literal(other, values[other]) for other in own})
        elif key in values:
            try:
                fields[name] = _convert(values[key], annotation)
            except ValueError as error:
                raise InputError(f"{key} must be {error}, not {values[key]!r}") from None
    return cls(**fields)


def _literal(key: str, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(_literal(key, item) for item in value)
    if isinstance(value, str):
        try:
            return _literal(key, ast.literal_eval(value.title() if value in ("true", "false", "none") else value))
        except (ValueError, SyntaxError):
            return value
    if value is not None and not isinstance(value, int | float):
        raise InputError(f"{key} must be a number, text, true, false, none or a list of those, not {value!r}")
    return value


def _convert(value: Any, annotation: Any) -> Any:
    """Raises a ValueError that describes the values that would do."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return None if str(value).lower() in ("none", "") else _convert(value, arguments[0])
    if origin is Annotated:
        value = _convert(value, arguments[0])
        if not arguments[1].holds(value):
            raise ValueError(arguments[1].description)
        return value
    if origin is Literal:
        if str(value).lower() not in arguments:
            raise ValueError(f"one of {', '.join(arguments)}")
        return str(value).lower()
    if origin is tuple and isinstance(value, list | tuple):
        return tuple(map(str, value))
    if origin is tuple:
        names = (name.strip("()[]'\" ") for name in str(value).split(","))
        return tuple(name for name in names if name)
    try:
        result = _BOOLEANS[str(value).lower()] if annotation is bool else annotation(str(value))
    except (KeyError, ValueError):
        raise ValueError(_KINDS[annotation]) from None
    if value is None or result == "" or (annotation is float and not math.isfinite(result)):
        raise ValueError(_KINDS[annotation])
    return result
