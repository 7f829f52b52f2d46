"""The description of a stream."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._values import to_value

_PLAIN = {name: np.dtype(f"{name[0]}{int(name[1:]) // 8}") for name in
          ("i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "f32", "f64")}  # fmt: skip
_PLAIN |= {"cf32": np.dtype("c8"), "cf64": np.dtype("c16")}
PAIRED = {"ci8": "i8", "ci16": "i16", "ci32": "i32", "cf16": "f16"}
"""The complex types that NumPy lacks, which have their two parts on a last axis."""
NUMPY_TYPES = tuple(_PLAIN)


def type_name(dtype: Any) -> str:
    """Fringe's name for a type, from that or from NumPy's."""
    spec = _core.Spec()
    spec.dtype = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    return spec.dtype


def storage(name: str) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """The NumPy type that holds a type of Fringe's, and the axis that it adds."""
    if name in PAIRED:
        return _PLAIN[PAIRED[name]], (2,)
    return _PLAIN["u8" if name == "ci4" else name], ()


def utc(text: str) -> np.datetime64:
    """NumPy has no leap seconds, so one of those repeats the second before."""
    return np.datetime64(text.rstrip("Z").replace(":60.", ":59."), "ns")


def after(start: np.datetime64, offsets_s: ArrayLike) -> NDArray[np.datetime64]:
    return np.asarray(start + np.rint(np.multiply(offsets_s, 1e9)).astype("timedelta64[ns]"))


class Column(NamedTuple):
    name: str
    unit: str
    is_integer: bool
    words: list[str]


class Spec:
    """What the frames of a stream hold, and their labels. `replace` gives a changed copy.

    >>> Spec("cf32", {"antenna": 4, "pol": 2})
    Spec(cf32 [time, antenna 4, pol 2])
    """

    def __init__(
        self,
        dtype: Any = "f32",
        axes: Mapping[str, int] | None = None,
        frames: int | None = None,
        frame_axis: str = "time",
    ) -> None:
        self._own = _core.Spec()
        self._own = self.replace(dtype=dtype, axes=axes, frames=frames, frame_axis=frame_axis)._own

    @classmethod
    def _of(cls, own: _core.Spec) -> "Spec":
        spec = cls.__new__(cls)
        spec._own = own
        return spec

    def __repr__(self) -> str:
        return f"Spec({self._own.shape_text()})"

    @property
    def dtype(self) -> str:
        """Fringe's name for the elements' type, such as "cf32"."""
        return self._own.dtype

    @property
    def frame_axis(self) -> str:
        """The axis that frames count along, which is the first of every array."""
        return self._own.frame_axis

    @property
    def axes(self) -> dict[str, int]:
        """The axes of one frame, outermost first, with their sizes."""
        return {axis.name: axis.size for axis in self._own.axes}

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one frame."""
        return tuple(self.axes.values())

    @property
    def frames(self) -> int | None:
        """The length of this sequence, where it is known."""
        return self._own.frames

    @property
    def sample_rate(self) -> float | None:
        """Frames per second."""
        rate = self._own.rate()
        return float(Fraction(rate)) if rate else None

    @property
    def frequencies(self) -> NDArray[np.float64] | None:
        """The sky frequency in the middle of each channel, in hertz."""
        band = self._own.band()
        return np.array(band[0]) if band else None

    @property
    def channel_width(self) -> float | None:
        band = self._own.band()
        return band[1] if band else None

    @property
    def antennas(self) -> list[str]:
        """The names of the telescope's antennas."""
        return [row[0] for row in self._own.antennas()]

    @property
    def antenna_positions(self) -> NDArray[np.float64]:
        """[antenna, 3]: east, north and up from the site, in metres."""
        return np.array([row[1:] for row in self._own.antennas()]).reshape(-1, 3)

    @property
    def pols(self) -> list[str]:
        """The feed at each place of the `pol` axis, such as "X"; none without a telescope."""
        feeds = self._own.feeds()
        places = self.attributes.get("pols", "0 1").split()[: self.axes.get("pol", 0)]
        return [feeds[int(place)] for place in places if feeds and place in ("0", "1")]

    @property
    def baselines(self) -> NDArray[np.int64]:
        """[baseline, 2]: the places of each baseline's two antennas in `antennas`."""
        return np.array(self._own.baselines(), np.int64).reshape(-1, 2)

    @property
    def products(self) -> list[str]:
        return self._own.products

    @property
    def attributes(self) -> dict[str, str]:
        """What else is known of the stream, such as its `units` and its `source`."""
        return self._own.attributes

    @property
    def scale(self) -> NDArray[np.float32] | None:
        """What one step of a quantised integer is worth, for each element of a frame."""
        scale = self._own.scale
        return np.array(scale, np.float32).reshape(self.shape) if scale else None

    @property
    def columns(self) -> list[Column]:
        """Of a stream of records; else none."""
        records = self._own.records()
        return [Column(*each) for each in records[0]] if records else []

    def coordinates(self, axis: str) -> tuple[NDArray[np.float64], str] | None:
        """Where the places of an axis lie, and the unit of that."""
        found = self._own.axes[self.index(axis) - 1]
        return (np.array(found.coordinates), found.unit) if found.coordinates else None

    def index(self, axis: str) -> int:
        """The place of an axis in the stream's arrays, for NumPy's `axis=`."""
        names = [self.frame_axis, *self.axes]
        if axis not in names:
            raise _core.ConfigError(f"the stream has no '{axis}' axis; it has {', '.join(names)}")
        return names.index(axis)

    def frames_in(self, duration: Any) -> int:
        """The nearest whole number of frames to "1.5 ms", "4096 samples" or a number of seconds."""
        return self._own.frames_in(to_value(duration))

    def times(self, first: int, count: int) -> NDArray[np.datetime64]:
        """When each of these frames begins, in UTC."""
        if count == 0:
            return np.empty(0, "datetime64[ns]")
        start = utc(self._own.time_of(first))
        offsets = self._own.uneven_offsets(first, count) or np.arange(count) / (
            self.sample_rate or 1
        )
        times = after(start, offsets)
        if abs(times[-1] - utc(self._own.time_of(first + count - 1))) < np.timedelta64(100, "ms"):
            return times
        half = count // 2  # A leap second lies among them.
        return np.concatenate([self.times(first, half), self.times(first + half, count - half)])

    def replace(
        self,
        *,
        dtype: Any = None,
        axes: Mapping[str, int] | None = None,
        frames: int | None = None,
        frame_axis: str | None = None,
        live: bool | None = None,
        frequencies: ArrayLike | None = None,
        channel_width: float | None = None,
        coordinates: Mapping[str, tuple[ArrayLike, str]] | None = None,
        products: Sequence[str] | None = None,
        attributes: Mapping[str, str] | None = None,
    ) -> "Spec":
        """A copy with these changes. An axis that keeps its name and size keeps its labels."""
        own = self._own.copy()
        if dtype is not None and type_name(dtype) != own.dtype:
            own.dtype, own.scale = type_name(dtype), []
        if axes is not None:
            kept = {(axis.name, axis.size): axis for axis in own.axes}
            own.axes = [kept.get((k, n)) or _core.Axis(k, int(n)) for k, n in axes.items()]
        for name, (places, unit) in (coordinates or {}).items():
            labelled = own.axes
            axis = labelled[Spec._of(own).index(name) - 1]
            axis.coordinates, axis.unit = _listed(places, axis.size, name), unit
            own.axes = labelled
        if frequencies is not None or channel_width is not None:
            width = self.channel_width if channel_width is None else channel_width
            centres = self.frequencies if frequencies is None else frequencies
            if width is None or centres is None:
                raise _core.ConfigError("a band needs both 'frequencies' and 'channel_width'")
            own.set_band(
                _listed(centres, Spec._of(own).axes.get("channel", 1), "channel"), abs(width)
            )
        own.frames = own.frames if frames is None else int(frames)
        own.frame_axis = frame_axis or own.frame_axis
        own.live = own.live if live is None else live
        own.products = own.products if products is None else list(products)
        own.attributes = own.attributes | dict(attributes or {})
        return Spec._of(own)

    def without(self, *axes: str) -> "Spec":
        """A copy that lacks these axes, as after a sum over them."""
        for axis in axes:
            self.index(axis)
        return self.replace(axes={k: n for k, n in self.axes.items() if k not in axes})

    def select(self, axis: str, places: Sequence[int]) -> "Spec":
        """A copy with only these places of an axis, in its size and in all that labels it."""
        size = self.shape[self.index(axis) - 1]
        if axis == self.frame_axis or not all(-size <= place < size for place in places):
            raise _core.ConfigError(f"cannot select {list(places)} along '{axis}' of {self}")
        own = self._own.copy()
        own.select(axis, [int(place) % size for place in places])
        return Spec._of(own)

    def _cells(self) -> tuple[tuple[int, ...], int]:
        """The shape of a frame's weights, with 1 along the axes that share one; and their run."""
        axes, run = self._own.validity() or ([], 1)
        return tuple(n if name in axes else 1 for name, n in self.axes.items()), run


def _listed(values: ArrayLike, size: int, axis: str) -> list[float]:
    listed = [float(value) for value in np.ravel(values)]
    if len(listed) != size:
        raise _core.ConfigError(f"'{axis}' has {size} places, but is given {len(listed)} labels")
    return listed
