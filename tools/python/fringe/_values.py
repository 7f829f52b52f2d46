"""Between Python's values and those of a description, which are text, lists and maps."""

import datetime
import enum
import numbers
import os
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np

from . import _core

Plain: TypeAlias = "str | list[Plain] | dict[str, Plain] | None"

Frequency = Annotated[float, "frequency"]
"""A parameter such as "196 MHz", which the block gets in hertz."""
Length = Annotated[float, "length"]
"""A parameter such as "633 nm", in metres."""
Angle = Annotated[float, "angle"]
"""A parameter such as "34.2 deg", in radians."""
Seconds = Annotated[float, "time interval"]
"""A parameter such as "12 ns", in seconds."""
Duration = Annotated[str, "duration"]
"""A parameter such as "1 s" or "4096 samples", for `Spec.frames_in`."""
OutputPath = Annotated[Path, "output"]
"""A sink's `path`, which lies in the output folder and replaces no file unasked."""

_SIMPLE = {bool: "true or false", int: "integer", float: "number", str: "text"}


def plain(value: Any) -> Plain:
    """The value as a pipeline file would have it."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, datetime.datetime):
        return value.isoformat()
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return f"{np.timedelta64(value) / np.timedelta64(1, 'ns'):.0f} ns"
    if isinstance(value, np.datetime64):
        return str(value.astype("datetime64[ns]"))
    if isinstance(value, numbers.Number):
        return str(value.item() if isinstance(value, np.generic) else value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, type) and "_kind" in vars(value):
        return str(vars(value)["_kind"])
    if hasattr(value, "utc") and hasattr(value, "isot"):  # An astropy Time.
        return plain(type(value)(value.utc, precision=9).isot)
    if hasattr(value, "unit") and getattr(value, "isscalar", False):  # An astropy Quantity.
        return f"{float(value.value)!r} {value.unit}".strip()
    if hasattr(value, "__array__") and not hasattr(value, "unit"):
        return plain(np.asarray(value).tolist())
    if isinstance(value, Iterable) and not isinstance(value, bytes | set):
        return [plain(each) for each in value]
    raise _core.ConfigError(f"a description cannot hold {value!r}; give a number, text or a list")


def to_value(value: Any, origin: str = "") -> _core.Value:
    return _core.Value(plain(value), origin)


def _untyped(value: _core.Value) -> Any:
    if value.kind == "list":
        return [_untyped(each) for each in value.items()]
    if value.kind == "map":
        return dict(zip(value.keys(), map(_untyped, value.items()), strict=True))
    if value.kind == "none":
        return None
    text = value.read_as("text")
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text.lower(), text)


def _array(value: _core.Value) -> Any:
    shape, real, imaginary = value.read_as("array")
    return (np.array(real) + 1j * np.array(imaginary) if imaginary else np.array(real)).reshape(
        shape
    )


def _complex(value: _core.Value) -> complex:
    array = _array(value)
    if array.ndim > 0:
        raise _core.ConfigError("expected one number, such as 1+2j")
    return complex(array)


def _choice(words: tuple[Any, ...], value: _core.Value) -> Any:
    text = value.read_as("text")
    for word in words:
        if str(word).lower() == text.strip().lower():
            return word
    raise _core.ConfigError(f"unknown choice '{text}'; use one of {', '.join(map(str, words))}")


def reader_for(hint: Any) -> tuple[str, Callable[[_core.Value], Any]]:
    """What the reference calls a parameter's type, and the function that reads one."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated and hint not in (Frequency, Length, Angle, Seconds, Duration):
        return reader_for(arguments[0])
    if origin is Annotated or hint in _SIMPLE:
        name = arguments[1] if origin is Annotated else _SIMPLE[hint]
        return name, lambda value: value.read_as(name)
    if (
        origin in (typing.Union, types.UnionType)
        and len(arguments) == 2
        and type(None) in arguments
    ):
        name, read = reader_for(arguments[arguments[0] is type(None)])
        return name, lambda value: None if value.kind == "none" else read(value)
    if origin is Literal:
        return " | ".join(map(str, arguments)), lambda value: _choice(arguments, value)
    if (origin is list and arguments) or (origin is tuple and arguments[1:] == (...,)):
        name, read = reader_for(arguments[0])
        return f"list of {name}", lambda value: origin(
            map(read, value.items() if value.kind == "list" else [value])
        )
    if hint is Path:
        return "path", lambda value: Path(value.read_as("path"))
    if hint is complex:
        return "complex number", _complex
    if np.ndarray in (hint, origin) or getattr(origin, "__name__", "") == "NDArray":
        return "array: a list, or {path, dataset}", _array
    return "any", _untyped
