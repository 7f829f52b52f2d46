"""Arrays that calibrate themselves as they run. Needs only NumPy, h5py and mpirun."""

import re
import subprocess

import numpy as np
import pytest
from conftest import ROOT
from manual import listings
from test_cluster import MPIRUN, ONE_MACHINE
from visibilities import START, describe, layout, load, through

COUNT = 8
CROSS = np.subtract(*np.triu_indices(COUNT)) != 0
OF_FIRST = np.triu_indices(COUNT)[0] == 0
POSITIONS = layout(COUNT) * [1, 1, 0]


def simulate(seconds=12, **more):
    return {
        "block": "simulate",
        "name": "sky",
        "channels": 2,
        "sample_rate": 1024,
        "center_frequency": 15e7,
        "start_time": START,
        "duration": f"{seconds} s",
        "sources": [{"l": 0, "m": 0}],
        "noise": 0.3,
        "gains": {"amplitude": 0.5, "drift": "1 deg"},
    } | more


def loop(latency="2 s", gulp=None, source=None, first=None):
    """The gains are taken out ahead of the correlator."""
    first = first or {"block": "calibrate"}
    target = "calibrate" if first["block"] == "calibrate" else f"{first['block']}.calibrate"
    blocks = [
        source or simulate(),
        first,
        {"block": "correlate", "integration": "1 s"},
        {"block": "solve"},
        {"block": "steer", "set": f"{target}.solutions"}
        | ({"latency": latency} if latency else {}),
        {"block": "select", "input": "correlate", "axes": {"product": ["XX", "YY"]}},
    ]
    return [block | {"gulp": gulp} for block in blocks] if gulp else blocks


def error_of(found):
    """For each integration, how far its unflagged baselines are from those of a unit source."""
    off = np.where(found.weights > 0, np.abs(found.data - 1), 0)
    return off[:, :, CROSS].max(axis=(1, 2, 3))


@pytest.mark.parametrize("latency, first_good", [("1 s", 2), ("2 s", 3), ("3.5 s", 4)])
def test_a_loop_settles_on_the_whole_gain(fringe, device, latency, first_good):
    found = through(fringe, POSITIONS, loop(latency), device)
    error = error_of(found)
    assert (error[:first_good] > 1).all() and (error[first_good:] < 0.35).all(), error
    assert [event["frame"] for event in found.events][:3] == [first_good + n for n in range(3)]
    assert found.counters["steer"] == {"sent": 12, "skipped": 0, "refused": 0}


def test_a_loop_without_a_latency_settles_too(fringe, device):
    error = error_of(through(fringe, POSITIONS, loop(None, source=simulate(40, gains={})), device))
    assert error[0] > 1 and error[-3:].max() < 0.35, error


def test_a_loop_gives_the_same_bytes_at_any_gulp_and_speed(fringe, device):
    source = simulate(7, dtype="ci8")
    first = {"block": "channelize", "channels": 1, "taps": 1, "quantize": {}}
    runs = [loop(gulp=gulp, source=source, first=first) for gulp in (None, 1, 300, 10**5)]
    slow = loop(source=source, first=first)
    runs.append([slow[0], {"block": "throttle", "speed": 40}, *slow[1:]])
    results = [through(fringe, POSITIONS, blocks, device) for blocks in runs]
    assert error_of(results[0])[-1] < 0.35
    assert len({each.data.tobytes() + each.weights.tobytes() for each in results}) == 1


def test_a_loop_of_floats_gives_the_same_bytes_at_any_gulp(fringe, device):
    results = [
        through(fringe, POSITIONS, loop(gulp=gulp, source=simulate(7)), device)
        for gulp in (None, None, 7, 10**5)
    ]
    assert results[0].data.tobytes() == results[1].data.tobytes()
    for other in results[2:]:
        np.testing.assert_allclose(
            other.data, results[0].data, rtol=0, atol=3e-3 if device == "gpu" else 2e-5
        )


def test_a_latency_that_would_deadlock_is_refused_and_the_least_one_runs(fringe):
    first = {"block": "channelize", "channels": 2, "taps": 4, "quantize": {}}
    refusal = fringe(
        "check", fringe.write(describe(POSITIONS, loop("0.5 s", first=first))), status=2
    ).stderr
    least = re.search(r"the least 'latency' for this loop is ([\d.]+) s", refusal).group(1)
    assert 1 < float(least) < 1.5
    assert error_of(through(fringe, POSITIONS, loop(f"{least} s", first=first)))[-1] < 0.5
    fringe(
        "check",
        fringe.write(describe(POSITIONS, loop(f"{0.999 * float(least)} s", first=first))),
        status=2,
    )


@pytest.mark.parametrize("kind", ["dead", "incoherent"])
def test_a_loop_drops_a_failed_reference_antenna_and_takes_it_back(fringe, device, kind):
    faults = [
        {"kind": kind, "antenna": "A0", "from": "5 s", "until": "10 s"},
        {"kind": "outage", "from": "14 s", "until": "17 s"},
    ]
    found = through(fringe, POSITIONS, loop("1 s", source=simulate(20, faults=faults)), device)
    flagged = (found.weights[:, :, OF_FIRST] <= 0).all(axis=(1, 2, 3))
    assert list(np.flatnonzero(flagged)) == [7, 8, 9, 10, 11, 14, 15, 16]
    assert (found.weights[2:14, :, ~OF_FIRST] == 1).all() and (found.weights[17:] == 1).all()
    assert np.delete(error_of(found), [0, 1, 5, 6]).max() < 0.45


def test_held_solutions_calibrate_the_very_data_that_they_came_from(fringe, device):
    blocks = [
        simulate(4, dtype="ci8", gains={"drift": "0.1 deg"}),
        {"block": "correlate", "integration": "1 s"},
        {"block": "solve"},
        {"block": "calibrate", "input": {"in": "sky", "solutions": "solve"}},
        {"block": "correlate", "integration": "1 s"},
        {"block": "select", "axes": {"product": ["XX", "YY"]}},
    ]
    assert error_of(through(fringe, POSITIONS, blocks, device)).max() < 0.06


@pytest.mark.parametrize("sideband", ["upper", "lower"])
def test_channelize_and_beamform_calibrate_as_the_block_does(fringe, device, sideband):
    fault = {"kind": "dead", "antenna": "A2"}
    start = [
        simulate(2, sideband=sideband, faults=[fault]),
        {"block": "correlate", "integration": "1 s"},
        {"block": "solve"},
    ]
    held = {"input": {"in": "sky", "solutions": "solve"}}
    for block in [
        {"block": "channelize", "channels": 2, "taps": 1},
        {"block": "beamform", "directions": [{"l": 0, "m": 0}]},
    ]:
        apart = through(fringe, POSITIONS, [*start, {"block": "calibrate"} | held, block], device)
        within = through(fringe, POSITIONS, [*start, block | held], device)
        np.testing.assert_allclose(within.data, apart.data, atol=0.03 if device == "gpu" else 1e-4)
        assert np.array_equal(within.weights, apart.weights) and (within.weights < 1).any()
    assert np.mean(np.abs(within.data) ** 2) == pytest.approx(7**2, rel=0.1)


def test_what_a_loop_has_left_is_refused_for_uncalibrated_data(fringe):
    blocks = [
        *loop()[:5],
        {"block": "calibrate", "name": "other", "input": {"in": "sky", "solutions": "solve"}},
    ]
    assert "has left in a loop" in fringe.run(describe(POSITIONS, blocks), status=2).stderr


@pytest.mark.parametrize("gathers", [False, True], ids=["each-share", "gathered"])
def test_a_loop_gives_the_same_on_three_ranks(fringe, device, gathers):
    first = {"block": "channelize", "channels": 2, "taps": 1, "quantize": {"scale": 0.5}}
    turn, gather = {"block": "corner_turn"}, {"block": "gather"}
    correlate = {"block": "correlate", "integration": "1 s", "name": "vis"}
    source = simulate(7, split="antenna", channels=3)
    steer = {"block": "steer", "latency": "2 s"}
    blocks = (
        [
            source,
            first,
            turn,
            correlate,
            {"block": "solve"},
            gather,
            steer | {"set": "channelize.calibrate.solutions"},
        ]
        if gathers
        else [
            source,
            turn,
            {"block": "calibrate"},
            correlate,
            {"block": "solve"},
            steer | {"set": "calibrate.solutions"},
        ]
    )
    blocks.append(gather | {"input": "vis"})
    alone = through(fringe, POSITIONS, blocks, device)
    command = [
        *MPIRUN,
        *ONE_MACHINE,
        "-n",
        "3",
        fringe.program,
        "run",
        "pipeline.yaml",
        "--force",
        "--device",
        device,
    ]
    subprocess.run(command, cwd=fringe.folder, check=True, timeout=60, capture_output=True)
    together = load(fringe.folder / "out.h5")
    assert np.abs(alone.data[-1][:, CROSS, 0] - 1).max() < 0.5
    np.testing.assert_allclose(together.data, alone.data, rtol=0, atol=0 if gathers else 3e-3)
    assert [each["frame"] for each in together.events][:4] == [3, 4, 5, 6]


def test_the_example_phases_up_its_beam_and_shows_its_sources(fringe, device):
    config = fringe.configs / "self-calibration.yaml"
    fringe.run(config, device=device)
    images, power = load(fringe.folder / "images.h5"), load(fringe.folder / "beam.h5")
    beam = power.data.mean(axis=tuple(range(1, power.data.ndim)))
    antennas = np.where((np.arange(len(beam)) >= 8) & (np.arange(len(beam)) < 15), 31, 32)
    settled = [4, 5, 6, 7, 10, 11, 12, 13, 14, 15, 19, 20, 21]
    assert beam[0] < 0.2 * 4 * 32**2
    assert (beam[settled] > 0.95 * 4 * antennas[settled] ** 2).all(), beam / 4 / antennas**2
    assert (images.weights[16:19] == 0).all()

    for (east, north), flux in [((0, 0), 4), ((-0.25, -0.5), 2), ((0.625, 0.375), 1)]:
        pixel = (64 + round(64 * north), 64 + round(64 * east))
        assert images.data[(2, *pixel)] == pytest.approx(flux, rel=0.02)
        np.testing.assert_allclose(images.data[(settled, *pixel)], flux, rtol=0.02)


def test_the_manual_shows_the_blocks_that_are_tested():
    tested = (ROOT / "tests/blocks/sinks/feedback_blocks.h").read_text()
    shown = listings("feedback.md", "cpp")
    assert len(shown) == 2 and all(listing in tested for listing in shown)
