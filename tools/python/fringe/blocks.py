"""A function for each kind of block, which gives its entry for a description.

Their signatures and docstrings come from the blocks' own declarations, so
`help(fringe.blocks.channelize)` shows the reference:

    fringe.apply([fringe.blocks.channelize(channels=64)], x, ...)
"""

import inspect as _inspect
import keyword as _keyword
from collections.abc import Callable as _Callable
from typing import Any as _Any

from . import _core


def __dir__() -> list[str]:
    return _core.block_names()


def __getattr__(kind: str) -> _Callable[..., dict[str, _Any]]:
    if kind not in _core.block_names():
        raise AttributeError(f"there is no block '{kind}'; dir(fringe.blocks) lists them")

    def entry(**settings: _Any) -> dict[str, _Any]:
        return {"block": kind} | {
            key: value for key, value in settings.items() if value is not None
        }

    make = _inspect.Parameter
    parameters = [
        make(name, make.KEYWORD_ONLY, default=make.empty if required else None)
        for name, required in dict(_core.block_parameters(kind)).items()
        if not _keyword.iskeyword(name)
    ]
    entry.__name__ = entry.__qualname__ = kind
    entry.__doc__ = _core.block_reference(kind).split("\n\n", 1)[1]
    vars(entry)["__signature__"] = _inspect.Signature(
        [*parameters, make("settings", make.VAR_KEYWORD)]
    )
    return entry
