"""Frames that have come out of a pipeline, with their labels."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from ._spec import PAIRED, Spec, after, utc


class Stretch(NamedTuple):
    """Frames that follow one another in one sequence."""

    spec: Spec
    first: int
    frames: int


class Span(NDArrayOperatorsMixin):
    """Some frames of a stream, or all of them. NumPy takes it as an array, and gives plain arrays.

    Its memory is its own, so it may be kept. Records are an array with a field for each column.
    """

    data: NDArray[Any]
    spec: Spec
    """The stream's labels: its antennas, baselines, products and so on."""
    first_frame: int
    """Counted within the sequence, so 0 begins a new one."""

    def __init__(
        self, data: NDArray[Any], weights: NDArray[np.float32] | None, stretches: Sequence[Stretch]
    ) -> None:
        self.spec, self.first_frame, _ = stretches[0]
        self.data = _decoded(data, self.spec) if data.dtype.names else data
        self._weights = weights
        self._stretches = stretches

    @property
    def axes(self) -> tuple[str, ...]:
        """The name of each axis of `data`."""
        if self.data.dtype.names:
            return ("record",)
        parts = ["complex"] if self.spec.dtype in PAIRED else []
        return (self.spec.frame_axis, *self.spec.axes, *parts)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    @property
    def sample_rate(self) -> float | None:
        return self.spec.sample_rate

    @property
    def frequencies(self) -> NDArray[np.float64] | None:
        """The sky frequency of each channel in hertz, if the source was given its tuning."""
        return self.spec.frequencies

    @functools.cached_property
    def times(self) -> NDArray[np.datetime64] | None:
        """When each frame begins, in UTC. Without a `start_time` they count from 1970."""
        if records := self.spec._own.records():
            return after(utc(records[1]), self.data["offset_s"])
        if self.sample_rate is None:
            return None
        return np.concatenate([spec.times(first, count) for spec, first, count in self._stretches])

    @property
    def weights(self) -> NDArray[np.float32]:
        """For each element: 1 if whole, less if partly there, 0 if missing, below if flagged."""
        weights = np.ones((), np.float32) if self._weights is None else self._weights
        return np.broadcast_to(
            weights[..., None] if self.spec.dtype in PAIRED else weights, self.shape
        )

    def masked(self) -> Any:
        """The data, with what is missing or flagged masked."""
        masked: Any = np.ma.MaskedArray
        return masked(self.data, self.weights <= 0)

    def to_xarray(self) -> Any:
        """A DataArray with the labels and the weights as coordinates; for records, a Dataset."""
        try:
            import xarray
        except ImportError as error:
            raise ImportError("to_xarray() needs xarray; run 'pip install xarray'") from error
        spec, labels = self.spec, self._labels()
        if spec.columns:
            columns = {
                c.name: ("record", self.data[c.name], {"units": c.unit}) for c in spec.columns
            }
            return xarray.Dataset(columns, labels, spec.attributes)
        labels["weight"] = (self.axes, self.weights)
        return xarray.DataArray(self.data, labels, self.axes, attrs=spec.attributes)

    def _labels(self) -> dict[str, Any]:
        spec = self.spec
        labels: dict[str, Any] = {} if self.times is None else {"time": (self.axes[0], self.times)}
        if spec.columns:
            return labels
        named = {"antenna": spec.antennas, "pol": spec.pols, "product": spec.products}
        for axis, size in spec.axes.items():
            if len(named.get(axis, ())) == size:
                labels[axis] = (axis, named[axis])
            elif found := spec.coordinates(axis):
                labels[axis] = (axis, found[0], {"units": found[1]})
        if (hertz := spec.frequencies) is not None:
            along: Any = ("channel", hertz) if "channel" in spec.axes else ((), hertz[0])
            labels["frequency"] = (*along, {"units": "Hz"})
        if "baseline" in spec.axes and len(pairs := spec.baselines):
            first, second = (np.array(spec.antennas)[pairs] if spec.antennas else pairs).T
            labels |= {"antenna1": ("baseline", first), "antenna2": ("baseline", second)}
        return labels

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.data, dtype) if copy else np.asarray(self.data, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        def bare(values: Sequence[Any]) -> tuple[Any, ...]:
            return tuple(each.data if isinstance(each, Span) else each for each in values)

        if "out" in options:
            options["out"] = bare(options["out"])
        return getattr(ufunc, method)(*bare(inputs), **options)

    def __getattr__(self, name: str) -> Any:
        """An array's other attributes, such as `mean` and `real`."""
        if name.startswith("_") or name == "data":
            raise AttributeError(name)
        return getattr(self.data, name)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Span cannot be pickled or copied whole; take its data, or to_xarray()")

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: Any) -> Any:
        return self.data[index]

    def __repr__(self) -> str:
        axes = ", ".join(f"{name} {size}" for name, size in zip(self.axes, self.shape, strict=True))
        return f"<fringe.Span {self.dtype.names or self.dtype} [{axes}]>"


def _decoded(records: NDArray[Any], spec: Spec) -> NDArray[Any]:
    """A stream has every column as float64. This makes integers and words of those that are."""
    columns = {}
    for column in spec.columns:
        values = records[column.name]
        if column.words:
            values = np.array([*column.words, ""])[np.nan_to_num(values, nan=-1).astype(int)]
        elif column.is_integer and np.isfinite(values).all():
            values = values.astype(np.int64)
        columns[column.name] = values
    decoded = np.empty(len(records), [(name, values.dtype) for name, values in columns.items()])
    for name, values in columns.items():
        decoded[name] = values
    return decoded
