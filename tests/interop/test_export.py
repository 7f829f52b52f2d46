"""Measurement Sets and UVFITS against pyuvdata and DP3, and under the rules for outputs."""

import json
import random
import resource
import subprocess
import sys
import time
import warnings

import numpy as np
import pytest
from astropy.io import fits
from casacore import tables
from pyuvdata import UVData
from test_antennas import SKY, turned
from test_outputs import KILLS, pipeline, running
from test_uvh5 import CENTRE, read_strictly

FORMATS = ["ms", "uvfits"]
PHASED = f"  - {{block: delay, {CENTRE[1:-1]}}}\n"


def writers(settings="", formats=("uvh5", *FORMATS), source="vis"):
    return "".join(
        f"  - {{block: write_{kind}, path: out.{kind}, input: {source}, {settings}}}\n"
        for kind in formats
    )


def small(rest, source="duration: 100 samples", channels=5):
    start = PHASED + "  - {block: correlate, integration: 8 samples, gulp: 8}\n"
    return pipeline(source, start + rest, channels)


def read(path, **options):
    """pyuvdata's warnings count as failures."""
    if path.suffix == ".uvh5":
        return read_strictly(path)
    if path.suffix == ".ms":
        options["ignore_single_chan"] = False
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return UVData.from_file(str(path), fix_autos=False, **options)


def names(uv):
    return [uv.phase_center_catalog[n]["cat_name"] for n in uv.phase_center_id_array]


def assert_same(uv, wanted, hz=1e-3):
    for each in uv, wanted:
        each.reorder_blts("time", minor_order="baseline", run_check=False)
        each.reorder_pols(run_check=False)
    for name in "data", "flag", "nsample", "ant_1", "ant_2", "polarization":
        np.testing.assert_array_equal(
            getattr(uv, f"{name}_array"), getattr(wanted, f"{name}_array")
        )
    for name, tolerance in {
        "time_array": 1e-9,
        "uvw_array": 1e-6,
        "freq_array": hz,
        "integration_time": 1e-5,
        "phase_center_app_ra": 5e-6,  # Readers add polar motion.
    }.items():
        np.testing.assert_allclose(
            getattr(uv, name), getattr(wanted, name), 0, tolerance, True, name
        )
    np.testing.assert_allclose(abs(uv.channel_width), wanted.channel_width, rtol=1e-6)
    assert (uv.vis_units, names(uv)) == (wanted.vis_units, names(wanted))
    assert uv.telescope.name == wanted.telescope.name
    assert uv.telescope.get_x_orientation_from_feeds() == (
        wanted.telescope.get_x_orientation_from_feeds()
    )
    ours, theirs = (
        dict(zip(each.antenna_names, each.antenna_positions + each._location.xyz(), strict=True))
        for each in (uv.telescope, wanted.telescope)
    )
    assert ours.keys() == theirs.keys()
    assert all(np.allclose(ours[name], theirs[name], 0, 1e-6) for name in ours)


@pytest.mark.parametrize(
    "change",
    [
        "flag, antennas: [B/y]",
        "select, axes: {channel: '::-1', product: [YY, XX]}",
        "select, axes: {channel: [0, 1, 3, 4], product: [XX]}, baselines: cross",
        "select, axes: {channel: [2]}",
    ],
)
def test_both_formats_read_back_as_the_uvh5_file_does(fringe, change):
    rest = f"  - {{block: flag, name: one, antennas: [C/x]}}\n  - {{block: {change}, name: vis}}\n"
    fringe.run(small(rest + writers("gulp: 3")))
    wanted = read(fringe.folder / "out.uvh5")
    assert 0 < wanted.flag_array.mean() < 1 and wanted.nsample_array.min() == 0.5
    for kind in FORMATS:
        uv = read(fringe.folder / f"out.{kind}")
        assert_same(uv, wanted)
        assert "write_ms" in uv.history
    with fits.open(fringe.folder / "out.uvfits") as file:
        file.verify("exception")
    assert sorted(path.name for path in fringe.folder.glob("out*")) == [
        "out.ms",
        "out.uvfits",
        "out.uvh5",
    ]
    assert not list((fringe.folder / "out.ms").glob("fringe*"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "windows"), [("carma-3c273", 8), ("atca-1934-638", 1)])
def test_real_files_keep_their_windows_feeds_and_dishes(fringe, data, name, windows):
    source = f"  - {{block: read_uvh5, name: vis, path: {data}/calibration/{name}.uvh5}}\n"
    fringe.run("blocks:\n" + source + writers())
    wanted = UVData.from_file(fringe.folder / "out.uvh5")
    for kind in FORMATS:
        uv = UVData.from_file(f"{fringe.folder}/out.{kind}")
        assert_same(uv, wanted, hz=1 if kind == "uvfits" else 0)
        assert uv.Nspws == windows
        for key in "feed_array", "mount_type", "antenna_diameters":
            assert getattr(uv.telescope, f"_{key}") == getattr(wanted.telescope, f"_{key}")


def test_each_scan_of_a_night_is_there_under_its_name(fringe):
    scans = {
        16: "{ra: 19h59m28s, dec: +40d44m02s, name: \"Cygnus A, the 'radio' galaxy\"}",
        32: "{body: moon}",
        56: "{ra: 23h23m24s, dec: +58d48m54s, name: Cas A}",
    }
    schedule = "schedule:\n" + "".join(
        f"  - {{at: {at} ms, set: {{delay.phase_center: {center}}}}}\n"
        for at, center in scans.items()
    )
    fringe.run(
        schedule + small(writers(formats=FORMATS, source="correlate"), "duration: 72 samples")
    )
    moon = None
    for kind in FORMATS:
        uv = UVData.from_file(f"{fringe.folder}/out.{kind}", strict_uvw_antpos_check=True)
        found = names(uv)[::6]
        moon = moon or found[4]
        assert moon.lower() == "moon"
        assert (
            found
            == ["Cas A"] * 2 + ["Cygnus A, the 'radio' galaxy"] * 2 + [moon] * 3 + ["Cas A"] * 2
        )
        assert uv.Nphase == 5 and "delay.phase_center" in uv.history + changes(fringe, kind)
        # Each row's uvw and phase belong to the centre that it states.
        uv.phase(ra=6.1234877, dec=1.0265154, cat_name="source")
        crosses = uv.data_array[uv.ant_1_array != uv.ant_2_array][..., :2].reshape(9, 3, -1)
        assert np.abs(np.angle(crosses.mean(axis=2), deg=True)).max() < 40
    with tables.table(str(fringe.folder / "out.ms"), ack=False) as table:
        assert list(table.getcol("SCAN_NUMBER")[::6]) == [1, 1, 2, 2, 3, 3, 3, 4, 4]


def test_single_field_gives_each_scan_a_measurement_set_of_its_own(fringe):
    schedule = (
        "schedule: [{at: 16 ms, set: {delay.phase_center: {ra: 20h, dec: 40d, name: Swan}}}]\n"
    )
    sink = "  - {block: write_ms, path: out.ms, single_field: true}\n"
    assert (
        "the phase centre changed"
        in fringe.run(schedule + small(sink, "duration: 40 samples")).stderr
    )
    for name, field, times in ("out.ms", "Cas A", 2), ("out-2.ms", "Swan", 3):
        uv = UVData.from_file(f"{fringe.folder}/{name}")
        assert (set(names(uv)), uv.Nphase, uv.Ntimes) == ({field}, 1, times)


def changes(fringe, kind):
    if kind == "ms":
        return ""
    return "".join(fits.getdata(fringe.folder / "out.uvfits", "CHANGES")["CHANGE"])


def test_dp3_averages_the_measurement_set_and_flags_it_in_place(fringe, single_blas):
    rest = "  - {block: flag, name: vis, antennas: [B]}\n" + writers(formats=["ms"])
    text = small(rest, "duration: 96 samples", 4).replace("number: 300", "number: 0")
    fringe.run(text)
    before = read(fringe.folder / "out.ms")
    script = "import sys, dp3; sys.exit(dp3.entrypoint())"
    for options in (
        ["msout=mean.ms", "steps=[average]", "average.freqstep=2"],
        ["msout=.", "steps=[preflag]", "preflag.chan=[1]"],
    ):
        command = [sys.executable, "-c", script, "msin=out.ms", "numthreads=1", *options]
        done = subprocess.run(
            command, cwd=fringe.folder, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
    with tables.table(str(fringe.folder / "mean.ms"), ack=False) as table:
        good = ~table.getcol("FLAG")[:, 0, 0]
        means = before.data_array[:, :2, 0].mean(axis=1).conj()
        assert good.mean() == 0.5
        np.testing.assert_allclose(table.getcol("DATA")[good, 0, 0], means[good], rtol=1e-5)
    before.flag_array[:, 1] = True
    assert np.array_equal(read(fringe.folder / "out.ms").flag_array, before.flag_array)


@pytest.mark.parametrize("kind", FORMATS)
def test_unphased_data_is_refused_with_a_remedy_that_works(fringe, kind):
    text = small("  - {block: throttle, speed: 1e6, name: vis}\n" + writers(formats=[kind]))
    text = text.replace(PHASED, "")
    assert "`- {block: rephase}`" in fringe.run(text, status=2).stderr
    assert not list(fringe.folder.glob("out*"))
    fringe.run(text.replace("throttle, speed: 1e6", "rephase"))
    assert set(names(read(fringe.folder / f"out.{kind}"))) == {"zenith at the start"}


def test_uvfits_can_count_antennas_from_one(fringe):
    text = small(writers(formats=["uvfits"], source="correlate")).replace(
        "number: 300", "number: 0"
    )
    assert "'antenna_offset: 1'" in fringe.run(text).stderr
    assert (
        "CASA" not in fringe.run(text, "--force", "--set", "write_uvfits.antenna_offset=1").stderr
    )
    uv = read(fringe.folder / "out.uvfits")
    assert list(uv.telescope.antenna_numbers) == [8, 4, 1] and list(uv.ant_2_array[:3]) == [8, 4, 1]
    assert fits.getdata(fringe.folder / "out.uvfits").par("BASELINE")[1] == 256 * 8 + 4


def test_uvfits_for_casa_has_positions_that_need_no_turning(fringe):
    text = small(writers(source="correlate")).replace("number: 300", "number: 0")
    assert "CASA" not in fringe.run(text, "--set", "write_uvfits.for_casa=true").stderr
    rows, cards = fits.getdata(fringe.folder / "out.uvfits", "AIPS AN", header=True)
    # This is all that casacore's importer does.
    positions = rows["STABXYZ"] + [cards[f"ARRAY{axis}"] for axis in "XYZ"]
    with tables.table(str(fringe.folder / "out.ms/ANTENNA"), ack=False) as table:
        wanted = table.getcol("POSITION")[rows["NOSTA"] - 1]
    np.testing.assert_allclose(positions, wanted, 0, 1e-6)
    telescope = read(fringe.folder / "out.uvfits").telescope
    np.testing.assert_allclose(
        telescope.antenna_positions + telescope._location.xyz(), wanted, 0, 1e-6
    )


@pytest.mark.parametrize("feeds", ["xy", "rl"])
def test_swapped_and_rotated_feeds_are_undone_and_stated_as_plain(fringe, feeds):
    table = turned(feeds)
    for antenna in table["antennas"]:
        antenna["up"] = 0
    zenith = {"sources": [{"azimuth": 0, "elevation": "90 deg", "flux": 1}], "noise": 0.01}
    blocks = [
        SKY | zenith | {"duration": "20 s"},
        {"block": "delay"},
        {"block": "correlate"},
        {"block": "rephase", "phase_center": {"azimuth": 0, "elevation": "90 deg"}},
    ]
    blocks += [
        {"block": f"write_{kind}", "path": f"out.{kind}", "input": "rephase"}
        for kind in ("uvh5", *FORMATS)
    ]
    fringe.run(json.dumps({"telescope": table, "blocks": blocks}))
    wanted = read(fringe.folder / "out.uvh5")
    for kind in FORMATS:
        uv = read(fringe.folder / f"out.{kind}")
        assert_same(uv, wanted)
        assert np.allclose(uv.data_array, [1, 1, 0, 0], atol=0.04)
        if feeds == "xy":
            assert np.array_equal(uv.telescope.feed_array, [["x", "y"]] * 4)
            np.testing.assert_allclose(uv.telescope.feed_angle, [[np.pi / 2, 0]] * 4, atol=1e-6)


def test_the_parts_of_an_interrupted_integration_become_one(fringe):
    for name, start in ("a", "00.35"), ("b", "00.40"):
        source = pipeline("duration: 30 samples", f"  - {{block: write_hdf5, path: {name}.h5}}")
        fringe.run(source.replace("00.35", start))
    text = f"""blocks:
  - {{block: read_hdf5, path: [a.h5, b.h5]}}
{PHASED}  - {{block: correlate, integration: 0.25 s, align: utc}}
  - {{block: flag, name: vis, antennas: [B/y]}}
"""
    fringe.run(text + writers())
    wanted = read(fringe.folder / "out.uvh5")
    assert wanted.Ntimes == 1 and np.allclose(wanted.nsample_array, 0.24)
    for kind in FORMATS:
        assert_same(read(fringe.folder / f"out.{kind}"), wanted)


def looping(source, settings, formats=FORMATS):
    """Integration n equals integration n mod 10."""
    rest = "  - {block: correlate, integration: 8 samples, gulp: 16}\n"
    rest += "  - {block: rephase, phase_center: {ra: 0h, dec: 60 deg}}\n"
    rest += "  - {block: flag, name: vis, antennas: [B/y], gulp: 2}\n"
    rest += writers(f"gulp: 2, {settings}", formats)
    return pipeline(f"repeat: true, period: 80 samples, {source}", rest, 61)


def integrations_of_the_loop(paths, loop):
    rows = 0
    for path in sorted(paths):
        uv = read(path)
        places = rows + np.arange(uv.Nblts)
        np.testing.assert_allclose(abs(uv.data_array), abs(loop.data_array[places % 60]), rtol=1e-5)
        assert np.array_equal(uv.flag_array, loop.flag_array[places % 60])
        assert np.all(uv.nsample_array == 1)
        elapsed = (uv.time_array - loop.time_array[0]) * 86400
        assert np.allclose(elapsed, places // 6 * 0.008, atol=1e-4)
        rows += uv.Nblts
    return rows // 6


@pytest.fixture
def loop(fringe):
    fringe.run(looping("duration: 80 samples", "", ["uvh5"]), "--output-dir", "reference")
    return read(fringe.folder / "reference/out.uvh5")


def test_files_roll_and_after_a_kill_hold_all_that_was_flushed(fringe, loop):
    moments = random.Random(7)
    for kill in range(max(2, KILLS // 2)):
        settings = ["flush_every: 0 s", "flush_every: 5 ms, roll_every: 150 samples"][kill % 2]
        folder = fringe.folder / f"$HOME {kill}"
        text = looping("gulp: 80", f"{settings}, sync: {moments.choice(['true', 'false'])}")
        with running(fringe, text, "--output-dir", folder) as run:
            run.until(lambda run=run: run.flushed("write_ms") > 150)
            time.sleep(moments.uniform(0, 0.02))
            flushed = {kind: run.flushed(f"write_{kind}") for kind in FORMATS}
        if partials := [f"{path}{'/' * path.is_dir()}" for path in folder.glob("*.partial")]:
            fringe("recover", *partials)
        assert not list(folder.glob("*.partial"))
        folder = folder.rename(fringe.folder / str(kill))
        for kind in FORMATS:
            paths = list(folder.glob(f"*.{kind}"))
            assert integrations_of_the_loop(paths, loop) >= flushed[kind]
        assert kill % 2 == 0 or len(list(folder.glob("out-20240627T*Z.ms"))) > 0


@pytest.mark.parametrize("kind", FORMATS)
def test_a_full_disk_fails_the_run_and_keeps_what_fitted(fringe, loop, kind):
    done = fringe.run(
        looping("gulp: 80", "flush_every: 1 h", [kind]),
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000,) * 2),
    )
    assert "File too large" in done.stderr
    assert integrations_of_the_loop([fringe.folder / f"out.{kind}"], loop) > 150


def test_force_replaces_a_measurement_set_and_no_other_folder(fringe):
    text = small(writers(formats=["ms"], source="correlate"))
    out = fringe.folder / "out.ms"
    out.mkdir()
    (out / "thesis.tex").write_text("mine")
    assert "holds other things" in fringe.run(text, "--force", status=2).stderr
    out = out.rename(fringe.folder / "out.ms.partial")
    assert "holds other things" in fringe.run(text, "--force", status=2).stderr
    assert "no Measurement Set" in fringe("recover", "out.ms", status=1).stderr
    assert (out / "thesis.tex").read_text() == "mine"
    out.rename(fringe.folder / "mine")

    fringe.run(text.replace("out.ms", "out.ms/"))
    out = fringe.folder / "out.ms"
    assert "use --force" in fringe.run(text, status=2).stderr
    inside = fringe.write(text, "out.ms/again.yaml")
    assert "holds the input" in fringe.run(inside, "--force", "--output-dir", ".", status=2).stderr
    other = "  - {block: write_raw, input: correlate, path: out.ms/raw}\n"
    assert "lies within" in fringe.run(text + other, "--force", status=2).stderr
    first = small(other + writers(formats=["ms"], source="correlate"))
    assert "writes into" in fringe.run(first, "--force", status=2).stderr
    assert "device" in fringe.run(text.replace("out.ms", "/dev/null"), status=2).stderr
    fringe.run(text.replace("100 samples", "16 samples"), "--force")
    assert read(out).Ntimes == 2 and not inside.exists()


def test_a_crashed_run_is_neither_overwritten_nor_put_over_another_set(fringe, loop):
    fringe.run(looping("duration: 8 samples", "", ["ms"]))
    text = looping("gulp: 80", "", ["ms"])
    with running(fringe, text, "--force") as run:
        run.until(lambda: run.flushed("write_ms") > 1)
        assert "another program" in fringe("recover", "out.ms", status=1).stderr
        assert "another run" in fringe.run(text, "--force", status=2).stderr
    assert "fringe recover" in fringe.run(text, status=2).stderr
    assert "--force" in fringe("recover", "out.ms", status=2).stderr
    assert read(fringe.folder / "out.ms").Ntimes == 1
    assert "is recovered" in fringe("recover", "out.ms", "--force").stdout
    assert "needs no recovery" in fringe("recover", "out.ms").stdout
    assert integrations_of_the_loop([fringe.folder / "out.ms"], loop) > 1
