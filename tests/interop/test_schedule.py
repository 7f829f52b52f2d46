"""A night of several sources from a `schedule`, and the changes that wait, on loopback."""

import contextlib
import json
import re
import signal
import subprocess
import urllib.error
import urllib.request

import numpy as np
import pytest
from astropy.io import fits
from pyuvdata import UVData
from test_cluster import MPIRUN, ONE_MACHINE
from visibilities import START, describe, layout, load

SOURCES = {
    "Cas A": {"ra": "23h23m24s", "dec": "+58d48m54s"},
    "Cyg A": {"ra": "19h59m28s", "dec": "+40d44m02s"},
    "Saturn": {"body": "saturn"},
}


def night(schedule, *later, **source):
    blocks = [
        {
            "block": "simulate",
            "channels": 2,
            "sample_rate": 100,
            "center_frequency": 15e7,
            "start_time": START,
            "duration": "9 s",
        }
        | source,
        {"block": "delay", "phase_center": SOURCES["Cas A"] | {"name": "Cas A"}},
        *later,
    ]
    return describe(layout(3), blocks, schedule=schedule)


def scan(at, name):
    return {"at": at, "set": {"delay.phase_center": SOURCES[name] | {"name": name}}}


def test_each_scan_is_in_the_file_under_its_name(fringe, device):
    later = [
        {"block": "correlate", "integration": "1 s"},
        {"block": "write_uvh5", "path": "night.uvh5"},
    ]
    schedule = [
        scan("7 s", "Cas A"),
        scan("2025-09-01T21:00:02Z", "Cyg A"),
        scan("500 samples", "Saturn"),
    ]
    fringe.run(night(schedule, *later), device=device)
    stored = UVData.from_file(fringe.folder / "night.uvh5")
    names = [stored.phase_center_catalog[n]["cat_name"] for n in stored.phase_center_id_array[::6]]
    assert names == ["Cas A"] * 2 + ["Cyg A"] * 3 + ["Saturn"] * 2 + ["Cas A"] * 2
    assert np.all(stored.nsample_array == 1)


@pytest.mark.parametrize(
    "entry, cause",
    [
        (
            {"at": "1 s", "set": {"delay.phase_center": {"body": "sun"}}},
            "Sun is 2[0-9.]+ deg below the horizon",
        ),
        (
            {"at": "1 s", "set": {"delay.phase_centre": SOURCES["Cyg A"]}},
            "did you mean 'phase_center'",
        ),
        ({"at": "1 s", "set": {"dely.phase_center": SOURCES["Cyg A"]}}, "did you mean 'delay'"),
        ({"at": "1 s", "set": {"delay.phase_center": {"ra": "1h"}}}, "'dec'"),
        ({"at": "soon", "set": {"delay.phase_center": SOURCES["Cyg A"]}}, "'soon'"),
        ({"set": {"delay.phase_center": SOURCES["Cyg A"]}}, "'at'"),
        (scan("2025-09-01T21:00:00.5Z", "Cas A"), "delay.phase_center twice at .*00.500Z"),
        ({"at": "1 s", "set": {"delay.phase_center.dec": "-60 deg"}}, "below the horizon"),
        ({"at": "0.5 s", "set": {"delay.phase_center.dec": "60 deg"}}, "twice at"),
        # It was up at that time, but is not when the stream begins.
        (
            {"at": "2025-09-01T12:00:00Z", "set": {"delay.phase_center": {"body": "sun"}}},
            "at 2025-09-01T21:00:00Z, Sun is",
        ),
    ],
)
def test_all_of_it_is_checked_before_the_start(fringe, entry, cause):
    path = fringe.write(night([scan("0.5 s", "Cyg A"), entry], {"block": "discard"}))
    assert re.search(cause, fringe("check", path, status=2).stderr)


def test_a_source_that_sets_during_its_scan_gets_a_warning(fringe):
    path = fringe.write(night([scan("1 s", "Saturn")], {"block": "discard"}, duration="12 h"))
    assert (
        "Saturn sets below the horizon during its scan, by 2025-09-02T0"
        in fringe("check", path).stderr
    )


def test_an_entry_after_the_end_gets_a_warning_before_the_start(fringe):
    for at, warns in ("8.99 s", False), ("9 s", True):
        path = fringe.write(night([scan(at, "Cyg A")], {"block": "discard"}))
        assert ("will not be reached" in fringe("check", path).stderr) == warns


def test_an_entry_before_the_start_gets_a_warning(fringe):
    for at, warns in ("2025-09-01T00:30:00Z", True), (START, False), ("0 s", False):
        path = fringe.write(night([scan(at, "Cyg A")], {"block": "discard"}))
        assert ("holds from the start" in fringe("check", path).stderr) == warns


def test_ra_and_dec_may_change_together_by_way_of_a_place_that_has_set(fringe):
    changes = {"delay.phase_center.dec": "-10 deg", "delay.phase_center.ra": "20h"}
    pipeline = night([{"at": "1 s", "set": changes}], {"block": "discard"})
    pipeline = pipeline.replace("23h23m24s", "8h").replace("+58d48m54s", "80d")
    assert "horizon" not in fringe("check", fringe.write(pipeline)).stderr


def test_the_limits_of_delay_are_checked_for_each_scan_in_its_own_time(fringe):
    def check(schedule, first, status):
        blocks = [
            {
                "block": "simulate",
                "channels": 1,
                "sample_rate": 1,
                "channel_width": "160 kHz",
                "center_frequency": 15e7,
                "start_time": "2025-09-01T20:00:00Z",
                "duration": "10 h",
            },
            {"block": "delay", "phase_center": first},
            {"block": "discard"},
        ]
        path = fringe.write(
            describe(np.array([[0, 0, 0], [0, 270.0, 0]]), blocks, schedule=schedule)
        )
        return fringe("check", path, status=status).stderr

    # Cyg A begins high, and its delays outgrow the channel as it sinks.
    zenith = {"azimuth": "0 deg", "elevation": "90 deg"}
    upward = {"at": "1 h", "set": {"delay.phase_center": zenith}}
    assert "lose" in check([], SOURCES["Cyg A"], 2)
    check([upward], SOURCES["Cyg A"], 0)
    assert re.search("in the schedule: .*lose", check([scan("0.5 h", "Cyg A")], zenith, 2))
    check([scan("0.5 h", "Cyg A"), upward], zenith, 0)


def test_the_first_source_may_set_once_it_has_been_left(fringe):
    for at, warns in ("1 h", False), ("11 h", True):
        pipeline = night([scan(at, "Cas A")], {"block": "discard"}, duration="12 h")
        path = fringe.write(pipeline.replace("+58d48m54s", "0d", 1))
        assert ("horizon" in fringe("check", path).stderr) == warns


def test_an_image_that_a_scan_cuts_short_has_the_time_and_place_of_its_data(fringe, device):
    def first_header(schedule, duration):
        later = [
            {"block": "correlate", "integration": "60 s"},
            {"block": "image", "integration": "12 h", "size": 16, "field_of_view": "1 deg"},
            {"block": "write_fits", "path": "a.fits"},
        ]
        schedule = [{"at": "0 s", "set": {"delay.phase_center": SOURCES["Saturn"]}}, *schedule]
        log = fringe.run(
            night(schedule, *later, duration=duration, sample_rate=2), "--force", device=device
        ).stderr
        return fits.getheader(fringe.folder / "a.fits"), log

    alone, _ = first_header([], "10 min")
    cut, log = first_header([scan("10 min", "Cas A")], "1 h")
    for key in "CRVAL1", "CRVAL2", "DATE-OBS", "DATE-AVG":
        assert cut[key] == alone[key]
    assert cut["DATE-AVG"].startswith("2025-09-01T21:05:00") and "in parts" not in log
    assert "in parts" in first_header([scan("10 min", "Cas A"), scan("20 min", "Saturn")], "1 h")[1]


def test_the_scans_of_one_source_in_a_file_make_one_image(fringe, device):
    later = [
        {"block": "correlate", "integration": "1 s"},
        {"block": "write_uvh5", "path": "night.uvh5"},
    ]
    schedule = [scan("2 s", "Cyg A"), scan("5 s", "Cas A"), scan("8 s", "Saturn")]
    fringe.run(night(schedule, *later, sources=[SOURCES["Cas A"]], noise=0))
    text = """blocks: [{block: read_uvh5, path: night.uvh5, source: Cas A},
      {block: image, integration: 1 h, size: 8, field_of_view: 1 deg},
      {block: write_fits, path: a.fits}]"""
    fringe.run(text, device=device)
    (image,) = fits.open(fringe.folder / "a.fits")
    assert (image.header["OBJECT"], image.header["DATAFRAC"]) == ("Cas A", pytest.approx(5 / 8))
    stored = UVData.from_file(fringe.folder / "night.uvh5")
    crosses = stored.data_array.reshape(9, 6, 2, 4)[[0, 1, 5, 6, 7]][:, [1, 2, 4], :, :2]
    assert image.data.max() == pytest.approx(crosses.real.mean(), rel=1e-3)
    assert (
        "did you mean 'Cas A'"
        in fringe.run(text.replace("Cas A", "CasA"), "--force", status=2).stderr
    )


@contextlib.contextmanager
def running(fringe, pipeline, ranks):
    launcher = [*MPIRUN, *ONE_MACHINE, "-n", str(ranks)] if ranks > 1 else []
    command = [
        *launcher,
        fringe.program,
        "run",
        fringe.write(pipeline),
        "--device",
        "cpu",
        "--monitor",
        "127.0.0.1:0",
    ]
    with subprocess.Popen(command, cwd=fringe.folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stderr if "monitor at" in line)
            yield re.search(r"http://(\S+)/", line).group(1)
            assert process.wait(timeout=60) == 0
        finally:
            process.send_signal(signal.SIGTERM)


@pytest.mark.parametrize("ranks", [1, 2])
def test_waiting_changes_are_listed_and_cancelled(fringe, ranks):
    later = [{"block": "gather"}, {"block": "write_hdf5", "path": "out.h5"}]
    schedule = [scan("8 s", "Cyg A"), scan("8.5 s", "Saturn")]
    pipeline = json.loads(night(schedule, *later, split="channel"))
    pipeline["blocks"].insert(1, {"block": "throttle", "speed": 3})
    with running(fringe, json.dumps(pipeline), ranks) as address:
        rows = fringe("set", address, "--list").stdout.splitlines()
        assert [row.split()[:2] for row in rows[1:]] == [
            ["1", "2025-09-01T21:00:08.000000000Z"],
            ["2", "2025-09-01T21:00:08.500000000Z"],
        ]
        from_a_page = urllib.request.Request(
            f"http://{address}/cancel",
            b'{"id": 2}',
            {"Content-Type": "application/json", "Origin": "http://localhost"},
        )
        for request in [
            from_a_page,
            urllib.request.Request(f"http://{address}/changes", headers={"Host": "elsewhere"}),
        ]:
            with pytest.raises(urllib.error.HTTPError, match="403"):
                urllib.request.urlopen(request, timeout=10)
        fringe("set", address, "--cancel", 1)
        assert "no change 1 is waiting" in fringe("set", address, "--cancel", 1, status=2).stderr
        with urllib.request.urlopen(f"http://{address}/changes", timeout=10) as answer:
            assert [(each["id"], each["param"]) for each in json.load(answer)] == [
                (2, "phase_center")
            ]
    assert [
        (each["frame"], "saturn" in each["value"]) for each in load(fringe.folder / "out.h5").events
    ] == [(850, True)]
