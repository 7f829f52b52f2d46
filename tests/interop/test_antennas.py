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
        {
            "block": "steer",
            "input": "check_antennas",
            "set": "flag.antennas",
            "latency": f"{max(delay, 0)} s",
        },
    ]
    fringe.run(describe(layout(8), blocks), device=device)
    accused = {
        (round(float(row["offset_s"])), row["antenna"], row["state"])
        for row in records(fringe.folder / "health.csv")
        if row["state"] != "good"
    }
    assert accused == {
        (2, "A2", "incoherent"),
        (3, "A2", "incoherent"),
        (4, "A2", "incoherent"),
        (3, "A5", "dead"),
    }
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
    run(
        SKY | zenith | {"duration": "20 s"},
        {"block": "write_hdf5", "path": "raw.h5"},
        telescope=table,
    )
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


def findings(fringe, config, last_kept, *settings):
    """Runs an example as far as its visibilities, and checks those."""
    text = (fringe.configs / config).read_text()
    fringe.run(
        text[: text.index(last_kept)]
        + """  - {block: check_antennas}
  - {block: write_csv, path: health.csv}
  - {block: write_hdf5, path: vis.h5, input: %s}"""
        % ("vis" if "name: vis" in text else "read_hdf5"),
        *[word for setting in settings for word in ("--set", setting)],
    )
    rows = records(fringe.folder / "health.csv")
    with h5py.File(fringe.folder / "vis.h5") as file:
        vis, flagged = file["data"][0].astype("c16"), file["telescope/flagged"][:] != 0
    first, second = np.triu_indices(len(flagged))
    power = vis[:, first == second, ::3].real.mean(axis=0)
    assert np.allclose([float(row["power"]) for row in rows], power.ravel(), rtol=1e-5)
    states = np.array([row["state"] for row in rows]).reshape(-1, 2)
    assert np.array_equal(states == "dead", power < 0.05 * np.median(power, axis=0))
    return states, flagged, vis


def test_the_lwas_dead_inputs_are_among_its_own_flags(fringe, data):
    files = f"file={data}/lwa/north-arm.h5", f"antennas={data}/lwa/north-arm-antennas.csv"
    states, flagged, _ = findings(fringe, "north-arm.yaml", "  - {block: write_uvh5", *files)
    assert (states == "dead").sum() == 5 and flagged.sum() == 16
    assert np.all((states == "good") | flagged)


def test_ska_lows_faults_show_in_its_visibilities(fringe, data):
    folder = data / "ska_low"
    files = f"file={next(folder.glob('*.hdf5'))}", f"antennas={folder}/antenna_locations.txt"
    states, flagged, vis = findings(fringe, "ska-low.yaml", "  - {block: image", *files)
    first, second = np.triu_indices(256)
    matrix = np.zeros((256, 256, 2, 2))
    matrix[first, second] = abs(vis[0]).reshape(-1, 2, 2)
    matrix[second, first] = matrix[first, second].transpose(0, 2, 1)
    roots = np.sqrt(np.einsum("aapp->ap", matrix))
    coefficient = matrix / roots[:, None, :, None] / roots[None, :, None, :]
    typical = np.median(coefficient, axis=1)
    like, unlike = np.einsum("app->ap", typical), np.einsum("app->ap", typical[..., ::-1])
    swapped = np.all((unlike > 1.3 * like) & (states != "dead"), axis=1)
    assert np.array_equal(states[:, 0] == "swapped", swapped) and swapped.sum() == 3
    assert np.all(like[states == "incoherent"] < 0.3 * np.median(like))
    assert [(states == state).sum() for state in ("dead", "incoherent")] == [18, 2]
    faulty = np.any(states != "good", axis=1)
    assert (faulty.sum(), (faulty & flagged[:, 0]).sum(), flagged[:, 0].sum()) == (16, 8, 51)
