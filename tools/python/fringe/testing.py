"""For the tests of your own blocks."""

import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

from . import _core
from ._arrays import gpu_index
from ._description import as_yaml
from ._spec import type_name


def check_contract(
    blocks: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    dtype: Any = "cf32",
    device: str = "cpu",
) -> None:
    """Takes blocks through every rule of the stream contract, and raises Error at the first broken.

    They get noise of `dtype`, "cf32" or "f32", as [time, channel 4, antenna 3, pol 2]. With None,
    they start with a source.
    """
    with tempfile.TemporaryDirectory() as folder:
        name = None if dtype is None else type_name(dtype)
        _core.check_contract(as_yaml(blocks), name, gpu_index(device), folder)
