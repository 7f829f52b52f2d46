"""check_antennas in a loop and on real stations, and the antenna table's swaps and rotations."""

import csv
import json

import h5py
import numpy as np
import pytest
from test_uvh5 import read_strictly
from visibilities import START, describe, layout, load

SKY = {
    "block": "simulate",
    "channels": 2,
    "sample_rate": 512,
    "center_frequency": "150 MHz",
    "start_time": START,
    "sources": [{"l": 0.1, "m": 0, "flux": 1}],
}


def records(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("place", ["voltages", "visibilities", "after"])
def test_a_failing_antenna_is_dropped_and_taken_back(fringe, device, place):
    faults = [
        {"antenna": "A2", "kind": "incoherent", "from": "2 s", "until": "5 s"},
        {"antenna": "A5", "kind": "dead", "from": "3 s", "until": "4 s"},
    ]
    flag = {"block": "flag", "antennas": ["A7/y"]}
    correlate = {"block": "correlate", "integration": "1 s"}
    judged = "flag" if place == "visibilities" else "correlate"
    # Behind the judge, a verdict can apply to the very data that it was found in.
    delay = -1 if place == "after" else 1
    blocks = [
        SKY | {"duration": "9 s", "faults": faults, "gains": {}},
        *([flag, correlate] if place == "voltages" else [correlate, flag]),
        {"block": "write_hdf5", "path": "vis.h5"},
        {"block": "check_antennas", "input": judged},
        {"block": "write_csv", "path": "health.csv"},
        {"block": "steer", "input": "check_antennas", "set": "flag.antennas", "latency": f"{max(delay, 0)} s"},
    ]
    fringe.run(describe(layout(8), blocks), device=device)
    accused = {
        (round(float(row["offset_s"])), row["antenna"], row["state"])
        for row in records(fringe.folder / "health.csv")
        if row["state"] != "good"
    }
    assert accused == {(2, "A2", "incoherent"), (3, "A2", "incoherent"), (4, "A2", "incoherent"), (3, "A5", "dead")}
    first, second = np.triu_indices(8)
    late = 1 + max(delay, 0)
    wanted = np.zeros((9, 2, 36, 4), bool)
    wanted[2 + late : 5 + late, :, (first == 2) | (second == 2)] = True
    wanted[3 + late, :, (first == 5) | (second == 5)] = True
    wanted[:, :, second == 7, 1::2] = wanted[:, :, first == 7, 2:] = True
    assert np.array_equal(load(fringe.folder / "vis.h5").weights <= 0, wanted)


def turned(feeds="xy", orientation="east"):
    text = json.loads(describe(layout(4), []))["telescope"]
    text["antennas"][1] |= {"swapped": "yes"}
    text["antennas"][2] |= {"rotation_deg": 30}
    text["antennas"][3] |= {"swapped": "true", "rotation_deg": "-1 rad"}
    for n, antenna in enumerate(text["antennas"]):
        antenna |= {"delay_ns_x": 3 * n, "delay_ns_y": 5 * n}
    return text | {"feeds": feeds, "x_orientation": orientation}


@pytest.mark.parametrize("kind", [("xy", "east"), ("xy", "north"), ("rl", "east")])
def test_swaps_and_rotations_are_simulated_stored_and_undone_once(fringe, device, kind):
    def run(*blocks, **more):
        fringe.run(json.dumps({"blocks": blocks} | more), device=device)

    zenith = {"sources": [{"azimuth": 0, "elevation": "90 deg", "flux": 1}], "noise": 0.01}
    table = turned(*kind)
    for antenna in table["antennas"]:
        antenna["up"] = 0
    run(SKY | zenith | {"duration": "20 s"}, {"block": "write_hdf5", "path": "raw.h5"}, telescope=table)
    with h5py.File(fringe.folder / "raw.h5") as file:
        raw = file["data"][:, 0]
        assert file["telescope/swapped"][:].tolist() == [0, 1, 0, 1]
        assert np.allclose(file["telescope/rotations"], [0, 0, np.pi / 6, -1])
    seen = abs(np.mean(raw[:, 0, 0, None, None].conj() * raw, axis=0))
    third = [1, 0] if kind[0] == "rl" else [np.cos(np.pi / 6), 0.5]
    assert np.allclose(seen[1:3], [[0, 1], third], atol=0.04)

    run(
        {"block": "read_hdf5", "path": "raw.h5"},
        {"block": "delay"},
        {"block": "correlate"},
        {"block": "write_uvh5", "path": "vis.uvh5"},
        {"block": "write_hdf5", "path": "vis.h5", "input": "correlate"},
    )
    read_strictly(fringe.folder / "vis.uvh5")
    vis = load(fringe.folder / "vis.h5").data
    assert np.allclose(vis, [1, 0, 0, 1], atol=0.04)
    for reader in ("hdf5", "uvh5"):
        source = {"block": f"read_{reader}", "path": "vis.h5" if reader == "hdf5" else "vis.uvh5"}
        run(source, {"block": "write_hdf5", "path": f"{reader}.h5"}, telescope=table)
        order = [0, 1, 2, 3] if reader == "hdf5" else [0, 3, 1, 2]
        assert np.allclose(load(fringe.folder / f"{reader}.h5").data, vis[..., order], atol=1e-6)


def test_a_rotation_needs_its_unit(fringe):
    fringe.write("name,east,north,up,rotation\nA,0,0,0,\nB,1,0,0,15\n", "two.csv")
    pipeline = """
telescope: {location: {latitude: 0 deg, longitude: 0 deg}, antennas: two.csv}
blocks: [{block: simulate, duration: 8 samples}]"""
    message = fringe.run(pipeline, status=2).stderr
    assert "two.csv:3" in message and "rotation" in message and "unit" in message
