"""What a release offered and stored, from tests/releases/, still works.

Each folder there holds a pipeline file, an archive of what that release made of it, and sources
that were written against it. Nothing in them may be edited.
"""

import json
import re
import signal
import subprocess
import tarfile
import urllib.request

import h5py
import numpy as np
import pytest
from conftest import PROGRAM, ROOT
from manual import call
from pyuvdata import UVData

RELEASE = ROOT / "tests/releases/c37a0a6"


def unpack(release, fringe):
    folder = fringe.folder / "stored"
    folder.mkdir()
    with tarfile.open(release / "stored.tar.xz") as archive:
        for member in archive:
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


@pytest.fixture
def stored(fringe):
    return unpack(RELEASE, fringe)


def contents(path):
    """Every dataset and attribute of the stream in an HDF5 file, but for its history."""
    found = {}

    def add(name, item):
        if name.startswith(("data", "sequences", "telescope", "weights")):
            found.update({f"{name}@{key}": value for key, value in item.attrs.items()})
            if isinstance(item, h5py.Dataset):
                found[name] = item[...]

    with h5py.File(path) as file:
        file.visititems(add)
    return found


def samples(path):
    with h5py.File(path) as file:
        return file["data"][...]


@pytest.mark.parametrize("name", ["voltages.h5", "visibilities.h5", "dump.h5"])
def test_a_stored_stream_is_copied_whole(fringe, stored, name):
    fringe.run(
        f"blocks: [{{block: read_hdf5, path: stored/{name}}}, {{block: write_hdf5, path: copy.h5}}]"
    )
    old, new = contents(stored / name), contents(fringe.folder / "copy.h5")
    assert len(old) > 10
    for key, value in old.items():
        np.testing.assert_array_equal(new[key], value, err_msg=key)


def test_a_stored_uvh5_file_is_copied_whole(fringe, stored):
    fringe.run(
        "blocks: [{block: read_uvh5, path: stored/visibilities.uvh5},"
        " {block: write_uvh5, path: copy.uvh5}]"
    )
    old, new = (
        UVData.from_file(path)
        for path in (stored / "visibilities.uvh5", fringe.folder / "copy.uvh5")
    )
    assert old.flag_array.any() and not old.flag_array.all()
    for name in ("data_array", "flag_array", "nsample_array", "freq_array", "ant_2_array"):
        np.testing.assert_array_equal(getattr(new, name), getattr(old, name), err_msg=name)
    np.testing.assert_allclose(new.time_array, old.time_array, rtol=0, atol=1e-9)
    np.testing.assert_allclose(new.uvw_array, old.uvw_array, atol=1e-3)
    assert list(new.telescope.antenna_names) == ["A", "B", "C"]


def test_stored_records_gains_and_a_moving_centre_open(fringe):
    stored = unpack(RELEASE.with_name("formats"), fringe)
    fringe.run("""blocks:
      - {block: read_hdf5, path: stored/records.h5}
      - {block: write_csv, path: records.csv}
      - {block: read_hdf5, name: moving, path: stored/moving.h5}
      - {block: write_hdf5, path: moving.h5}
      - {block: calibrate, input: moving, solutions: stored/gains.calh5}
      - {block: write_hdf5, path: calibrated.h5}""")
    assert (fringe.folder / "records.csv").read_text() == (stored / "records.csv").read_text()
    old, new = contents(stored / "moving.h5"), contents(fringe.folder / "moving.h5")
    assert any("motion" in key for key in old)
    for key, value in old.items():
        np.testing.assert_array_equal(new[key], value, err_msg=key)
    old, new = (samples(folder / "calibrated.h5") for folder in (stored, fringe.folder))
    np.testing.assert_allclose(new, old, atol=1e-5)


def test_files_of_a_killed_run_are_recovered(fringe, stored):
    assert (stored / "in-a-flush.h5.partial").read_bytes()[-32:-24] == b"FRINGEJ1"
    fringe("recover", "stored/in-a-flush.h5.partial", "stored/killed.uvh5.partial")
    recovered = samples(stored / "in-a-flush.h5")
    assert len(recovered) >= 20
    np.testing.assert_array_equal(recovered, samples(stored / "voltages.h5")[: len(recovered)])
    whole, killed = (
        UVData.from_file(stored / name) for name in ("visibilities.uvh5", "killed.uvh5")
    )
    np.testing.assert_array_equal(killed.data_array[:12], whole.data_array[:12])


def test_the_pipeline_gives_the_same_samples_and_report_fields(fringe, stored):
    fringe.run(RELEASE / "night.yaml", "--output-dir", ".", "--report", "report.json")
    np.testing.assert_array_equal(
        samples(fringe.folder / "voltages.h5"), samples(stored / "voltages.h5")
    )
    np.testing.assert_allclose(
        samples(fringe.folder / "visibilities.h5"), samples(stored / "visibilities.h5"), atol=1e-2
    )
    old, new = (
        json.loads((folder / "report.json").read_text()) for folder in (stored, fringe.folder)
    )
    assert old.keys() <= new.keys() and old["format_version"] == new["format_version"]
    blocks = {block["name"]: block for block in new["blocks"]}
    for block in old["blocks"]:
        assert block.keys() <= blocks[block["name"]].keys()
        assert block["counters"].keys() <= blocks[block["name"]]["counters"].keys()


def test_the_monitor_has_every_metric(fringe, stored):
    command = [PROGRAM, "run", RELEASE / "night.yaml", "--device", "cpu", "--monitor", "0"]
    command += ["--output-dir", ".", "--set", "duration=60 s", "--set", "speed=1"]
    with subprocess.Popen(command, cwd=fringe.folder, stderr=subprocess.PIPE, text=True) as run:
        try:
            url = next(
                found[1] for line in run.stderr if (found := re.search(r"monitor at (\S+/)", line))
            )
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            metrics = direct.open(url + "metrics", timeout=20).read().decode()
        finally:
            run.send_signal(signal.SIGINT)
            run.communicate(timeout=60)
    assert set((stored / "metrics.txt").read_text().splitlines()) <= set(metrics.splitlines())


def offered(reference):
    """The ports, counters, parameters, choices and defaults in a block reference."""
    found = set()
    for section in reference.split("\n## ")[1:]:
        block = section.split()[0]
        found |= {(block, *item) for item in re.findall(r"^- (\w+) `(\w+)`", section, re.M)}
        for row in re.findall(r"^\| (.*) \|$", section, re.M)[2:]:
            name, kind, default, meaning = row.split(" | ")
            found.add((block, name))
            found |= {
                (block, name, "may be", word) for word in kind.split(r" \| ") if r"\|" in kind
            }
            found |= {(block, name, "is live")} if meaning.endswith("(live)") else set()
            found |= {(block, name, "is optional")} if default != "required" else set()
            found |= (
                {(block, name, "defaults to", default)}
                if default not in ("", "required")
                else set()
            )
    return found


def test_every_block_parameter_default_and_flag_is_still_there(fringe, stored):
    old = offered((stored / "blocks.md").read_text())
    assert len(old) == 999
    assert not old - offered(fringe("blocks", "--markdown").stdout)
    for path in stored.glob("*.help"):
        flags = set(re.findall(r"--[\w-]+", fringe(path.stem, "--help").stdout))
        assert set(re.findall(r"--[\w-]+", path.read_text())) <= flags


def test_a_plugin_and_a_program_compile_and_give_the_same(fringe):
    build = fringe.folder / "build"
    call(
        "cmake", "-S", RELEASE / "plugin", "-B", build, f"-DCMAKE_PREFIX_PATH={PROGRAM.parents[1]}"
    )
    call("cmake", "--build", build, "-j2")
    assert call(build / "program").split() == ["3", "6", "14", "20.6667", "25", "4"]
    fringe.run(
        "blocks: [{block: ramp, rate: 1 kHz, frames: 4}, {block: neighbours, mode: difference},"
        " {block: write_hdf5, path: out.h5}]",
        "--plugin",
        build / "libreleased.so",
    )
    np.testing.assert_array_equal(samples(fringe.folder / "out.h5"), [[2, 0], [2, 0], [2, 2]])
