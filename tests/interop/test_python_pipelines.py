"""fringe.run, fringe.apply and Pipeline."""

import inspect
import json
import signal
import subprocess
import sys
import threading
import time
import tracemalloc

import h5py
import numpy as np
import pytest
from conftest import ROOT
from package import ENVIRONMENT, error, fringe, library, noise

AXES = ["time", "antenna", "pol"]
TUNED = {"sample_rate": 1e6, "center_frequency": "150 MHz", "start_time": "2025-09-01T21:00:00Z"}
ENDLESS = {"block": "simulate", "antennas": 2, "sample_rate": "100 kHz", "gulp": 100}
FEED = {"block": "feed", "dtype": "f32", "axes": {"antenna": 2}, "sample_rate": 1000}


def test_run_takes_a_file_with_changes_and_gives_the_report(tmp_path, device):
    report = fringe.run(
        ROOT / "configs/demo.yaml",
        set={"channelize.channels": 16, "image.size": 32},
        output_dir=tmp_path,
        device=device,
    )
    assert report.status == json.loads(json.dumps(report))["status"] == "completed"
    assert report.block("channelize").device.startswith(device)
    assert "times real time" in str(report)
    with h5py.File(tmp_path / "demo.uvh5") as file:
        assert file["Header/Nfreqs"][()] == 16
    with pytest.raises(fringe.ConfigError, match="exists"):
        fringe.run(ROOT / "configs/demo.yaml", output_dir=tmp_path)


def test_pythons_own_values_stand_for_text(tmp_path):
    from astropy import units
    from astropy.time import Time

    source = {
        "block": "simulate",
        "antennas": np.int64(2),
        "sample_rate": 2 * units.MHz,
        "duration": np.timedelta64(1, "ms"),
        "start_time": Time("2025-09-01T21:00:00.123456789", precision=9),
    }
    result = fringe.apply(
        [source, {"block": "gain", "gains": {"values": np.array([1, 2j]), "axes": ["antenna"]}}]
    )
    assert len(result) == 2000
    assert result.times[1] == np.datetime64("2025-09-01T21:00:00.123457289")
    np.testing.assert_allclose(result, fringe.apply(source) * [[1], [2j]], rtol=1e-6)
    path = tmp_path / 'a "näme": #1 \\ 🔭.h5'
    fringe.run(
        {
            "vars": {"n": 1},
            "blocks": [source | {"antennas": "${n}"}, {"block": "write_hdf5", "path": path}],
        },
        set={"n": 3},
    )
    with h5py.File(path) as file:
        assert file["data"].shape == (2000, 3, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fringe.run("nowhere.yaml"), "cannot read nowhere.yaml"),
        (lambda: fringe.run({"block": "simulate"}), "blocks"),
        (lambda: fringe.run([ENDLESS, {"block": "channelise"}]), "blocks:2: .*channelize"),
        (lambda: fringe.run([FEED, {"block": "discard"}]), "nothing would feed"),
        (lambda: fringe.run([ENDLESS], set={"simulat.seed": 1}), "no block 'simulat'"),
        (lambda: fringe.run([ENDLESS | {"seed": object()}]), "cannot hold"),
        (lambda: fringe.apply([], np.ones((4, 2)), ["time"]), "a name of its own for each axis"),
        (lambda: fringe.apply([], np.ones(4), sample_rat=1), "sample_rate"),
        (lambda: fringe.apply([], np.ones(4), dtype="i8"), "cannot hold"),
        (lambda: fringe.apply([], np.ones(4), weights=[1, 1]), "weights have"),
        (lambda: fringe.apply([], np.array(["a"])), "str32"),
        (
            lambda: fringe.apply({"block": "correlate"}, noise(8, 2), ["time", "x"]),
            "blocks:1: corr",
        ),
    ],
)
def test_a_bad_description_raises_config_error(call, message):
    with pytest.raises(fringe.ConfigError, match=message):
        call()


def test_apply_gives_the_spectra_with_their_labels(device):
    x = noise(640, 3, 2)
    blocks = [fringe.blocks.channelize(channels=64, taps=1, window="none")]
    spectra = fringe.apply(blocks, library(device).asarray(x), AXES, device=device, **TUNED)
    expected = np.fft.fftshift(np.fft.fft(x.astype(complex).reshape(10, 64, 3, 2), axis=1), 1) / 8
    assert error(spectra, expected) < 1e-6
    assert spectra.axes == ("time", "channel", "antenna", "pol")
    np.testing.assert_allclose(spectra.frequencies, 150e6 + np.arange(-32, 32) * 1e6 / 64)
    assert (np.diff(spectra.times) == np.timedelta64(64, "us")).all()
    assert np.shares_memory(np.asarray(spectra), spectra.data)
    assert (spectra.weights == 1).all()
    powers = fringe.apply({"block": "detect"}, spectra, device=device)
    assert error(powers, abs(expected) ** 2) < 1e-6
    assert (powers.times == spectra.times).all()
    assert (powers.frequencies == spectra.frequencies).all()


def test_apply_takes_any_order_and_type_of_array():
    x = noise(50, 3, dtype="float64")
    assert np.array_equal(fringe.apply([], x.T.astype(">f8"), ["antenna", "time"]), x)
    assert np.array_equal(fringe.apply([], x[::-2]), x[::-2])
    assert np.array_equal(fringe.apply([], [1, 2, 3]), [1, 2, 3])
    assert fringe.apply([], x[:0]).shape == (0, 3)
    pairs = np.arange(-12, 12, dtype=np.int8).reshape(4, 3, 2)
    axes = ["time", "antenna", "complex"]
    assert np.array_equal(fringe.apply([], pairs, axes), pairs @ [1, 1j])
    assert np.array_equal(fringe.apply([], pairs.astype(float), axes), pairs @ [1, 1j])
    assert np.array_equal(fringe.apply([], pairs, axes, raw=True), pairs)
    assert np.array_equal(fringe.apply([], np.uint8([0x7F]), dtype="ci4"), [7 - 1j])
    quantised = fringe.apply({"block": "quantize"}, noise(500, 3, 2), AXES, raw=True, device="cpu")
    assert error((quantised @ [1, 1j]) * quantised.spec.scale, noise(500, 3, 2)) < 0.05


def test_apply_makes_no_copy_but_the_result():
    x = np.ones((2**12, 2**10), np.float32)
    tracemalloc.start()
    fringe.apply([], x.T, ["antenna", "time"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert x.nbytes < peak < 1.1 * x.nbytes


def test_an_array_beyond_the_size_of_a_pipeline_file_can_be_a_parameter():
    points = np.random.default_rng(1).uniform(-3, 3, 200_000)
    block = {"block": "nufft", "type": 2, "points": points}
    assert error(fringe.apply(block, [[0j, 0, 1]], device="cpu"), np.exp(-1j * points)[None]) < 1e-5


def test_masks_become_flags_and_come_out_as_weights(device):
    x = np.ma.masked_array(noise(8, 2, dtype="float32"), np.zeros((8, 2)))
    x[:2, 1] = x[4:, 0] = np.ma.masked
    means = fringe.apply(
        {"block": "reduce", "integration": "4 samples"}, x, AXES[:2], device=device
    )
    assert np.array_equal(means.weights.clip(0), [[1, 0.5], [0, 1]])
    assert np.ma.allclose(means.masked(), x.reshape(2, 4, 2).mean(1), atol=1e-6)


def test_times_follow_a_leap_second():
    times = fringe.apply([], np.ones(6), sample_rate=1, start_time="2016-12-31T23:59:57Z").times
    assert times[0] == np.datetime64("2016-12-31T23:59:57")
    assert times[5] == np.datetime64("2017-01-01T00:00:01")


def test_visibilities_convert_to_xarray():
    telescope = {
        "location": {"latitude": "52 deg", "longitude": "6 deg", "height": 50},
        "antennas": ROOT / "configs/demo-antennas.csv",
    }
    blocks = [
        {"block": "simulate", "channels": 2, "duration": "8 samples", **TUNED},
        {"block": "correlate", "integration": "4 samples"},
    ]
    result = fringe.apply(blocks, telescope=telescope, device="cpu")
    labelled = result.to_xarray()
    assert labelled.dims == ("time", "channel", "baseline", "product")
    assert np.shares_memory(labelled.values, result.data)
    assert [labelled.antenna1[1], labelled.antenna2[1]] == result.spec.antennas[:2]
    assert (labelled.sel(product="YY")[:, :, 0].real > 0).all()
    assert list(labelled.frequency) == [149.5e6, 150.5e6]
    assert labelled.time[1] == np.datetime64("2025-09-01T21:00:00.000004")
    assert (labelled.weight == 1).all()


def test_one_thread_can_feed_far_more_than_the_rings_hold_and_then_read(device):
    x = noise(5000, 2, dtype="float32")
    blocks = [FEED | {"gulp": 8}, {"block": "map", "expression": "2 * x", "gulp": 8}]
    with fringe.Pipeline(blocks, device=device) as pipeline:
        doubled, fed = pipeline.stream(gulp=8), pipeline.stream("feed", gulp=64)
        assert all(pipeline.feed(part) for part in np.split(x, [1, 1, 3000]))
        pipeline.finish()
        spans = list(doubled)
        assert np.array_equal(np.concatenate(list(fed)), x)
    assert np.array_equal(np.concatenate(spans), 2 * x)
    assert [span.first_frame for span in spans] == list(range(0, 5000, 8))
    assert spans[1].times[0] == np.datetime64("1970-01-01T00:00:00.008")


def test_a_feed_refuses_what_does_not_fit_and_goes_on():
    pipeline = fringe.Pipeline([FEED | {"weights": ["antenna"]}])
    spans = pipeline.stream()
    for bad in (np.ones((4, 3)), noise(4, 2)):
        with pytest.raises(fringe.ConfigError, match="the feed takes"):
            pipeline.feed(bad)
    pipeline.feed(np.ones((2, 2)), [[1, 0], [-1, 1]])
    with pytest.raises(fringe.ConfigError, match="before start"):
        pipeline.stream()
    assert pipeline.wait().status == "completed"
    (span,) = spans
    assert span.weights.tolist() == [[1, 0], [-1, 1]]
    assert span.data.tolist() == [[1, 0], [1, 1]]


def test_a_stream_holds_the_run_back_and_a_live_change_shows_in_it():
    blocks = [
        ENDLESS | {"start_time": TUNED["start_time"]},
        {"block": "map", "expression": "x / x * c", "scalars": {"c": 1}, "gulp": 100},
    ]
    with fringe.Pipeline(blocks, device="cpu") as pipeline:
        spans = pipeline.stream(gulp=100)
        assert next(spans).first_frame == 0
        with pytest.raises(fringe.ConfigError, match="cannot change"):
            pipeline.set("map.expression", "x")
        pipeline.set("map.scalars.c", 3, at=np.datetime64("2025-09-01T21:00:00.2"))
        time.sleep(0.05)
        assert pipeline.report().block("simulate").frames < 20_000
        values = np.concatenate([next(spans)[:, 0, 0].real for _ in range(250)])
    np.testing.assert_allclose(values, np.where(np.arange(100, 25_100) < 20_000, 1, 3), rtol=1e-5)
    assert pipeline.report().status == "drained"


def test_other_threads_run_during_a_wait_and_can_drain():
    pipeline = fringe.Pipeline([ENDLESS, {"block": "discard"}], device="cpu")
    with pytest.raises(TimeoutError):
        pipeline.wait(0.01)
    threading.Timer(0.05, pipeline.drain).start()
    assert pipeline.wait().status == "drained"


SCRIPT = """
import signal, sys, fringe
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
sys.modules["ipykernel"] = sys  # As in a notebook, which gets the bar.
@fringe.block("copy")
class Copy(fringe.Block):
    def process(self, x, out):
        out[...] = x
blocks = [{"block": "simulate", "sample_rate": "10 kHz", "duration": "100 s", "gulp": 100},
          {"block": "throttle", "gulp": 100}, {"block": "copy", "gulp": 100},
          {"block": "write_hdf5", "path": "out.h5"}]
"""


def test_a_long_run_shows_progress_and_drains_on_ctrl_c(tmp_path):
    script = SCRIPT + "r = fringe.run(blocks, device='cpu')\nprint(r.status, r.blocks[0].frames)"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=tmp_path, env=ENVIRONMENT, **pipes
    ) as run:
        try:
            assert any("left" in line and "%" in line for line in run.stderr)
            run.send_signal(signal.SIGINT)
            status, frames = run.communicate(timeout=30)[0].split()
        finally:
            run.kill()
    assert (run.returncode, status) == (0, "drained")
    with h5py.File(tmp_path / "out.h5") as file:
        assert len(file["data"]) == int(frames) > 0


def test_a_run_that_is_left_behind_at_exit_is_drained(tmp_path):
    script = SCRIPT + "p = fringe.Pipeline(blocks, device='cpu')\nspan = next(p.stream('copy'))"
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=ENVIRONMENT,
        capture_output=True,
        timeout=60,
    )
    assert (done.returncode, done.stderr) == (0, b"")
    with h5py.File(tmp_path / "out.h5") as file:
        assert len(file["data"]) > 0


def test_docstrings_come_from_the_blocks_declarations():
    assert "The filter's length, in spectra" in fringe.blocks.channelize.__doc__
    parameters = inspect.signature(fringe.blocks.channelize).parameters
    assert parameters["channels"].default is inspect.Parameter.empty
    assert all(getattr(fringe.blocks, kind).__doc__ for kind in dir(fringe.blocks))
