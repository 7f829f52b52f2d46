"""The two short ways to run a pipeline."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _core
from ._arrays import home_of
from ._description import Description, describe_blocks
from ._ends import Collector, Inbox, RawCollector, with_weights
from ._pipeline import Pipeline
from ._report import Report
from ._span import Span
from ._spec import PAIRED, Spec, type_name


def run(
    description: Description,
    *,
    set: Mapping[str, Any] | None = None,
    device: str | None = None,
    output_dir: str | os.PathLike[str] = "",
    force: bool = False,
    progress: bool = True,
    **options: Any,
) -> Report:
    """Runs a pipeline to its end, as `fringe run` does. The options are those of `Pipeline`.

    Ctrl-C drains it, and the report's status is then "drained". Raises ConfigError for a bad
    description, and Error if the run fails.
    """
    pipeline = Pipeline(
        description, set=set, device=device, output_dir=output_dir, force=force, **options
    )
    if pipeline._inboxes:
        raise _core.ConfigError(
            "nothing would feed this pipeline; use fringe.Pipeline or fringe.apply"
        )
    with pipeline:
        return pipeline.wait(progress=progress)


def apply(
    blocks: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    x: Any = None,
    axes: Sequence[str] | None = None,
    *,
    dtype: Any = None,
    weights: Any = None,
    telescope: Mapping[str, Any] | None = None,
    plugins: Sequence[str | os.PathLike[str]] = (),
    device: str | None = None,
    output_dir: str | os.PathLike[str] = "",
    raw: bool = False,
    progress: bool = True,
    **source: Any,
) -> Span:
    """Takes an array through some blocks, and returns all that the last one gives.

    `axes` names the array's axes. Frames count along "time", or else along the first. A last axis
    "complex" holds the two parts of integers. Other keywords are a source's: `sample_rate`,
    `start_time`, `center_frequency` and so on. What a masked array hides is flagged, and an earlier
    result brings its own labels. Without `x`, the blocks start with a source.

    Complex integers and quantised ones come back as floats, unless they are to stay `raw`.
    """
    if isinstance(blocks, str | os.PathLike):
        raise _core.ConfigError('apply() takes a list of blocks, such as [{"block": "detect"}]')
    listed = [blocks] if isinstance(blocks, Mapping) else list(blocks)
    top: dict[str, Any] = {"plugins": plugins} | (
        {} if telescope is None else {"telescope": telescope}
    )
    inbox = None
    if x is not None:
        if (gpu := home_of(x).gpu) >= 0:
            import cupy

            x, source = cupy.from_dlpack(x), source | {"device": f"gpu:{gpu}"}
            cupy.cuda.get_current_stream().synchronize()
        inbox = _fill(x, axes, dtype, weights)
    elif source or any(each is not None for each in (axes, dtype, weights)):
        raise _core.ConfigError("without an array, the source's keys belong in its own block")
    description = describe_blocks([{"block": "feed", **source}] if inbox else [], listed, top)
    pipeline = Pipeline.__new__(Pipeline)
    options = _core.Options(device or "", os.fspath(output_dir), False, "", "", 10, False, True)
    pipeline._set_up(description, options, inbox)
    collector = pipeline._add_sink(RawCollector if raw else Collector, {}, "apply")
    assert isinstance(collector, Collector)
    with pipeline:
        pipeline.wait(progress=progress)
    if pipeline._interrupts:
        raise KeyboardInterrupt
    return collector.result()


def _fill(x: Any, axes: Sequence[str] | None, dtype: Any, weights: Any) -> Inbox:
    labelled = x if isinstance(x, Span) and axes is None and dtype is None else None
    if axes is None and (isinstance(x, Span) or hasattr(x, "dims")):
        axes = x.axes if isinstance(x, Span) else x.dims
    names = None if axes is None else [axes] if isinstance(axes, str) else list(axes)
    stated = None if dtype is None else type_name(dtype)
    paired = names[-1:] == ["complex"] if names and stated not in PAIRED else stated in PAIRED
    x, weights = with_weights(x, weights, paired)
    rank = x.ndim - paired
    if names is None:
        names = ["time", *(f"axis{i}" for i in range(1, rank))]
    names = names[:-1] if paired and names[-1:] == ["complex"] else names
    if rank < 1 or len(names) != rank or len({*names}) < rank or (paired and x.shape[-1] != 2):
        raise _core.ConfigError(
            f"'axes' needs a name of its own for each axis of the array, which is {x.shape}"
        )
    if "time" in names[1:]:
        place = names.index("time")
        x = (np if isinstance(x, np.ndarray) else sys.modules["cupy"]).moveaxis(x, place, 0)
        weights = None if weights is None else np.moveaxis(weights, place, 0)
        names.insert(0, names.pop(place))
    if paired and x.dtype.char in "fd":
        x, paired = np.ascontiguousarray(x).view(f"c{2 * x.dtype.itemsize}")[..., 0], False
    own = "u8" if x.dtype == bool else type_name(x.dtype)
    if paired and stated is None and "c" + own not in PAIRED:
        raise _core.ConfigError(
            f"pairs of {x.dtype} make no complex type; use int8, int16, int32 or floats"
        )
    spec = Spec(
        stated or "c" * paired + own,
        dict(zip(names[1:], x.shape[1:], strict=False)),
        len(x),
        names[0],
    )
    if labelled is not None:
        if len({(id(each.spec)) for each in labelled._stretches}) > 1:
            raise _core.ConfigError(
                "this result has several sequences; give its 'axes', and the source's keys"
            )
        spec = labelled.spec.replace(frames=len(x))
        spec._own.start_at(labelled.first_frame)
    varied = (
        None
        if weights is None
        else [name for name, n in zip(names[1:], weights.shape[1:], strict=True) if n > 1]
    )
    inbox = Inbox(spec, varied)
    inbox.lend(x, weights)
    inbox.finish()
    return inbox
