"""Searches of real recordings, and what pulsar software reads of the results."""

import csv
import json

import numpy as np
import pytest
from PIL import Image
from replay import pipeline, play
from your import Your
from your.formats.pysigproc import SigprocFile


def search(fringe, device, kind, path, *later, **settings):
    blocks = [{"block": "find_pulses", **settings}, {"block": "write_csv", "path": "found.csv"}]
    fringe.run(pipeline(kind, path, {}, *blocks, *later), "--force", device=device)
    with (fringe.folder / "found.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("kind", "name"), [("read_sigproc", "28.fil"), ("read_psrfits", "28.fits")]
)
def test_a_real_burst_is_found_stored_and_drawn(fringe, data, device, kind, name):
    inputs = {"in": kind, "candidates": "find_pulses"}
    sinks = [
        {"block": "write_heimdall", "input": "find_pulses", "path": "found.cand"},
        {"block": "write_hdf5", "input": "find_pulses", "path": "found.h5"},
        {"block": "write_pulse_png", "input": inputs, "path": "pulse.png"},
    ]
    (burst,) = search(fringe, device, kind, data / "pulses" / name, *sinks, max_dm=1000)
    assert float(burst["offset_s"]) == pytest.approx(2.029, abs=0.002)
    assert float(burst["dm"]) == pytest.approx(475, abs=2)
    assert float(burst["snr"]) > 14
    snr, sample, time, log2_width, _, dm, members, begin, end = np.loadtxt(
        fringe.folder / "found.cand"
    )
    assert (snr, dm, members) == tuple(float(burst[key]) for key in ("snr", "dm", "members"))
    assert 1600 <= begin <= sample <= end <= 1603
    assert time == pytest.approx(sample * 0.00126646875)
    assert log2_width <= 1
    listed = fringe("inspect", "found.h5").stdout
    assert [line.split()[1] for line in listed.splitlines()[2:10]] == [f"{key}:" for key in burst][
        1:
    ]
    assert "dm: number, in pc cm-3" in listed
    assert "1 record" in listed
    assert "not found" not in listed
    (picture,) = fringe.folder.glob("pulse-20190718T1453*-dm47?.png")
    # In the waterfall, the brightest column of pixels is the middle one of the coloured area.
    pixels = np.asarray(Image.open(picture).convert("RGB"), float)[-500:-100]
    coloured = np.flatnonzero(np.ptp(pixels, axis=2).min(axis=0) > 10)[:512]
    assert abs(pixels[:, coloured, 1].mean(axis=0).argmax() - 256) <= 16


@pytest.mark.parametrize(("max_dm", "frames"), [(100, 16), (100, 256), (1000, 1024)])
def test_real_interference_gives_no_candidate(fringe, data, device, max_dm, frames):
    path, width = data / "pulses/parkes_8bit_1.fil", f"{frames} samples"
    assert not search(fringe, device, "read_sigproc", path, max_dm=max_dm, max_width=width)


def test_candidates_of_one_frame_each_get_their_picture_and_their_dump(fringe, device):
    megahertz = np.linspace(1200, 1500, 32)
    powers = np.random.default_rng(1).normal(20, 1, (3000, 32, 2)).astype("f4")
    for beam, dm in enumerate((100, 300)):
        delays = np.rint(1000 * dm / 2.41e-4 * (megahertz**-2 - 1500.0**-2)).astype(int)
        powers[1500 + delays, np.arange(32), beam] += 5
    powers.tofile(fringe.folder / "in.raw")
    source = {"dtype": "f32", "axes": {"channel": 32, "beam": 2}, "sample_rate": 1000}
    source |= {"first_frequency": "1200 MHz", "channel_width": 300e6 / 31}
    inputs = {"in": "read_raw", "candidates": "find_pulses"}
    blocks = [
        {"block": "find_pulses", "max_dm": 400, "gulp": 256},
        {"block": "steer", "set": "dump.trigger", "latency": "0.5 s"},
        {"block": "dump", "input": "read_raw", "path": "burst.h5", "keep": "0.6 s"},
        {"block": "write_pulse_png", "input": inputs, "path": "burst.png"},
    ]
    fringe.run(pipeline("read_raw", "in.raw", source, *blocks), device=device)
    names = sorted(path.name.split("-")[-1] for path in fringe.folder.glob("burst-*"))
    assert names == ["dm100.h5", "dm100.png", "dm300.h5", "dm300.png"]


def test_aligned_channels_and_their_sum_are_read_by_your(fringe, data, device, monkeypatch):
    # `your` lacks this key of SIGPROC's, and then takes the samples to begin a byte later.
    monkeypatch.setitem(SigprocFile._type, "refdm", "double")
    path = data / "pulses/28.fil"
    blocks = [
        {"block": "align_channels", "dm": 475.75},
        {"block": "write_sigproc", "path": "aligned.fil"},
        {"block": "reduce", "input": "align_channels", "axes": ["channel"]},
        {"block": "write_sigproc", "name": "series", "path": "series.tim"},
    ]
    fringe.run(pipeline("read_sigproc", path, {}, *blocks), device=device)
    original, aligned = Your(str(path)), Your(str(fringe.folder / "aligned.fil"))
    series = SigprocFile(str(fringe.folder / "series.tim"))
    delays = 475.75 / 2.41e-4 * (original.chan_freqs**-2.0 - 1465.0**-2) / original.tsamp
    frames = 5120 - round(delays.max())
    places = np.arange(frames)[:, None] + np.rint(delays).astype(int)
    expected = np.take_along_axis(original.get_data(0, 5120), places, axis=0)
    assert np.array_equal(aligned.get_data(0, frames), expected)
    np.testing.assert_allclose(series.get_data(0, frames).ravel(), expected.mean(axis=1), rtol=1e-6)
    for each in (aligned, series):
        assert (each.refdm, each.fch1, each.tstart) == (475.75, 1465, original.tstart)
        assert each.source_name == original.source_name
        assert each.src_raj == pytest.approx(original.src_raj, abs=1e-3)
        assert each.src_dej == pytest.approx(original.src_dej, abs=1e-3)
    assert (aligned.data_type, series.data_type, series.nchans, series.foff) == (1, 2, 1, -336)
    assert play(fringe, "read_sigproc", fringe.folder / "series.tim").samples.argmax() in (
        1601,
        1602,
    )


def test_without_its_dm_a_filterbank_is_read_by_your_as_it_is(fringe, data):
    path = data / "pulses/28.fil"
    sink = {"block": "write_sigproc", "path": "aligned.fil", "store_dm": False}
    fringe.run(pipeline("read_sigproc", path, {}, {"block": "align_channels", "dm": 0}, sink))
    samples = Your(str(fringe.folder / "aligned.fil")).get_data(0, 5120)
    assert np.array_equal(samples, Your(str(path)).get_data(0, 5120))


def test_a_folded_profile_is_drawn_with_its_pulse_in_place(fringe):
    powers = np.zeros((1000, 4), "f4")
    powers[37::50] = 1
    powers.tofile(fringe.folder / "in.raw")
    source = {
        "dtype": "f32",
        "axes": {"channel": 4},
        "sample_rate": 1000,
        "center_frequency": "1 GHz",
        "channel_width": "1 MHz",
    }
    fold = {"block": "fold", "period": "50 ms", "bins": 50, "integration": "0.2 s"}
    fringe.run(
        pipeline("read_raw", "in.raw", source, fold, {"block": "write_png", "path": "p.png"})
    )
    rows, columns = np.nonzero(
        np.ptp(np.asarray(Image.open(fringe.folder / "p.png").convert("RGB")), axis=2) > 10
    )
    peak = columns[rows == rows.min()].mean()
    assert (peak - columns.min()) / np.ptp(columns) == pytest.approx(0.75, abs=0.02)


def test_one_beam_of_several_has_its_own_position_in_the_header(fringe):
    directions = [{"l": 0, "m": 0}, {"name": "Vela: ra", "ra": "8h35m20s", "dec": "-45d10m35s"}]
    directions.append({"body": "sun"})
    site = {"latitude": "-30 deg", "longitude": "21 deg", "height": "1000 m"}
    source = {
        "channels": 4,
        "sample_rate": "1 kHz",
        "center_frequency": "150 MHz",
        "duration": "0.1 s",
    }
    blocks = [
        {"block": "simulate", "start_time": "2025-01-01T00:00:00Z", **source},
        {"block": "beamform", "directions": directions},
        {"block": "detect", "mode": "intensity"},
    ]
    for beam in (0, 1, 2):
        blocks.append(
            {"block": "select", "name": f"b{beam}", "input": "detect", "axes": {"beam": beam}}
        )
        blocks.append({"block": "write_sigproc", "name": f"w{beam}", "path": f"{beam}.fil"})
    telescope = {"location": site, "antennas": str(fringe.configs / "demo-antennas.csv")}
    fringe.run(json.dumps({"telescope": telescope, "blocks": blocks}))
    zenith, vela, sun = (SigprocFile(str(fringe.folder / f"{beam}.fil")) for beam in (0, 1, 2))
    assert (vela.source_name, vela.src_raj, vela.src_dej) == (b"Vela: ra", 83520, -451035)
    assert zenith.src_dej == pytest.approx(-295500, abs=500)
    # On that day the Sun is at 18h45m, -23d01m.
    assert (sun.src_raj, sun.src_dej) == pytest.approx((184500, -230100), abs=100)
