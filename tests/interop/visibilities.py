"""Makes arrays, visibilities and their files for the tests of calibration, in double precision."""

import json
from types import SimpleNamespace

import h5py
import numpy as np

C = 299792458.0
START = "2025-09-01T21:00:00Z"
SITE = {"latitude": "52.9 deg", "longitude": "6.9 deg", "height": "50 m"}


def layout(count, across=60.0, seed=1):
    return np.random.default_rng(seed).uniform(-0.5, 0.5, (count, 3)) * [across, across, 0.4]


def telescope(positions):
    rows = [
        {"name": f"A{n}", "east": east, "north": north, "up": up}
        for n, (east, north, up) in enumerate(positions.tolist())
    ]
    return {"name": "Test", "location": SITE, "antennas": rows}


def describe(positions, blocks, **more):
    return json.dumps({"telescope": telescope(positions), "blocks": blocks} | more)


def random_gains(rng, shape, spread=0.3):
    return rng.uniform(1 - spread, 1 + spread, shape) * np.exp(2j * np.pi * rng.random(shape))


def noise(rng, shape):
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / np.sqrt(2)


def sky(positions, frequencies, sources):
    """[channel, baseline] of sources (l, m, flux), whose flux may be one for each channel."""
    first, second = np.triu_indices(len(positions))
    total = 0
    for east, north, flux in sources:
        toward = [east, north, np.sqrt(1 - east**2 - north**2)]
        path = (positions[second] - positions[first]) @ toward
        total += np.reshape(flux, (-1, 1)) * np.exp(2j * np.pi * np.outer(frequencies, path) / C)
    return total


def measured(model, gains):
    """[..., channel, baseline, XX XY YX YY] of a model, with gains [..., antenna, pol]."""
    first, second = np.triu_indices(gains.shape[-2])
    pairs = gains[..., first, :, None].conj() * gains[..., second, None, :]
    return (pairs * np.eye(2)).reshape(*pairs.shape[:-2], 4) * model[..., None]


def source_of(fringe, values, frequencies, name="in.h5", **more):
    """Stores [time, channel, baseline, product], and returns the block that reads them."""
    with h5py.File(fringe.folder / name, "w") as file:
        file["data"] = values.astype("c8")
    return {
        "block": "read_hdf5",
        "path": name,
        "axes": ["time", "channel", "baseline", "product"],
        "products": ["XX", "XY", "YX", "YY"],
        "conjugate": False,
        "start_time": START,
        "sample_rate": 1,
        "frequencies": list(map(float, frequencies)),
        "channel_width": float(abs(frequencies[1] - frequencies[0])),
    } | more


def load(path):
    """A file of write_hdf5, with a weight for every sample."""
    with h5py.File(path) as file:
        data = file["data"][()]
        weights = np.ones(data.shape, "f4")
        if "weights" in file:
            stored = file["weights"]
            kept = list(stored.attrs["axes"])[1:]
            shape = [
                size if name in kept else 1
                for name, size in zip(
                    list(file["data"].attrs["axes"])[1:], data.shape[1:], strict=True
                )
            ]
            rows = np.repeat(stored[()].reshape(-1, *shape), stored.attrs["frames_per_row"], axis=0)
            weights = weights * rows[: len(data)]
        events = [dict(file[f"events/{n}"].attrs) for n in range(len(file.get("events", [])))]
    return SimpleNamespace(data=data, weights=weights, events=events)


def through(fringe, positions, blocks, device="cpu", **more):
    """Runs the blocks, and returns the last one's output, with the counters and the log."""
    pipeline = describe(positions, [*blocks, {"block": "write_hdf5", "path": "out.h5"}], **more)
    done = fringe.run(pipeline, "--force", "--report", "report.json", device=device)
    result = load(fringe.folder / "out.h5")
    report = json.loads((fringe.folder / "report.json").read_text())
    result.counters = {block["name"]: block["counters"] for block in report["blocks"]}
    result.log = done.stderr
    return result


def least_squares(values, model, weights, count):
    """The gains that minimise the weighted residual of [sample, baseline], by Gauss and Newton."""
    first, second = np.triu_indices(count)
    cross = first != second
    first, second = first[cross], second[cross]
    size = (weights * abs(model) ** 2).sum(0)[cross]
    ratio = (weights * values * model.conj()).sum(0)[cross] / np.maximum(size, 1e-300)
    matrix = np.zeros((count, count), complex)
    matrix[second, first] = ratio
    levels, vectors = np.linalg.eigh(matrix)
    gains, rows = vectors[:, -1] * np.sqrt(levels[-1]), np.arange(len(first))
    for _ in range(30):
        slope = np.zeros((len(first), 2, count), complex)
        slope[rows, :, first] = gains[second, None] * [1, -1j]
        slope[rows, :, second] = gains[first, None].conj() * [1, 1j]
        slope = slope.reshape(len(first), -1) * np.sqrt(size)[:, None]
        left = (ratio - gains[first].conj() * gains[second]) * np.sqrt(size)
        step = np.linalg.lstsq(np.r_[slope.real, slope.imag], np.r_[left.real, left.imag], 1e-9)[0]
        gains = gains + step[:count] + 1j * step[count:]
        if np.abs(step).max() < 1e-10:
            break
    return gains


def referred(gains, antenna=0):
    """[..., antenna, pol] with no phase at that antenna."""
    return gains * np.exp(-1j * np.angle(gains[..., antenna : antenna + 1, :]))
