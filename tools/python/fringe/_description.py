"""Makes the C++ description of a pipeline: from a file, from YAML, or from lists and dicts."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from . import _core
from ._values import plain

Description: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Mapping[str, Any]]

_LONGEST_SETTING = 100_000


def as_yaml(value: Any) -> str:
    return json.dumps(plain(value), ensure_ascii=False)


def describe(given: Description, changes: Mapping[str, Any] | None) -> _core.Description:
    if not isinstance(changes, Mapping | None):
        raise _core.ConfigError('`set` is a dict, such as {"channelize.channels": 1024}')
    overrides = [f"{key}={as_yaml(value)}" for key, value in (changes or {}).items()]
    if isinstance(given, str) and ("\n" in given or given.lstrip().startswith(("{", "blocks:"))):
        return _core.Description.parse(given, overrides, "pipeline")
    if isinstance(given, str | os.PathLike):
        return _core.Description.load(os.fspath(given), overrides)
    top = dict(given) if isinstance(given, Mapping) else {"blocks": given}
    if not isinstance(top.get("blocks"), list | tuple):
        return _core.Description.parse(as_yaml(top), overrides, "pipeline")
    return describe_blocks([], top.pop("blocks"), top, overrides)


def describe_blocks(
    source: Sequence[Any],
    blocks: Sequence[Any],
    others: Mapping[str, Any],
    overrides: Sequence[str] = (),
) -> _core.Description:
    """Each of `blocks` gets a line of its own, so that an error's "blocks:2" means the second."""
    entries = [plain(entry) for entry in (*source, *blocks)]
    large = []  # Such as a NUFFT's points, which may be beyond the size of a pipeline file.
    for index, entry in enumerate(entries):
        for key, value in entry.items() if isinstance(entry, dict) else ():
            if isinstance(value, list | dict) and len(as_yaml(value)) > _LONGEST_SETTING:
                large.append((index, key, _core.Value(value, f"blocks:{index + 1 - len(source)}")))
                entry[key] = "in memory"  # type: ignore[call-overload, index]
    lines = [
        as_yaml(entry) + (", " if i < len(source) else ",\n") for i, entry in enumerate(entries)
    ]
    rest = "".join(f", {as_yaml(key)}: {as_yaml(value)}" for key, value in others.items())
    text = f'{{"blocks": [{"".join(lines).rstrip(", " + chr(10))}]{rest}}}'
    description = _core.Description.parse(text, overrides, "blocks")
    changed = {override.partition("=")[0] for override in overrides}
    for index, key, large_value in large:
        if f"{description.names()[index]}.{key}" not in changed:
            description.set(index, key, large_value)
    return description
