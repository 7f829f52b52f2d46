"""read_hdf5 on files that h5py wrote, and write_hdf5 as h5py reads it."""

import itertools
import json
import os
import resource
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest
from replay import load, nanoseconds, numbers, pipeline, play, refusal

RANDOM = np.random.default_rng(1)


def save(path, array, name="data", attrs=(), **options):
    with h5py.File(path, "a") as file:
        file.create_dataset(name, data=array, **options).attrs.update(attrs)
    return path


def noise(shape, dtype):
    dtype = np.dtype(dtype)
    array = np.empty(shape, dtype)
    for part in [array[name] for name in dtype.names or ()] or [array]:
        part[...] = RANDOM.integers(0 if part.dtype.kind in "ub" else -128, 128, shape)
    return array + 1j * RANDOM.integers(-9, 9, shape).astype(dtype) if dtype.kind == "c" else array


@pytest.mark.parametrize(
    "dtype",
    [
        "i1",
        "u1",
        ">i2",
        "<u2",
        ">i4",
        "u4",
        ">i8",
        "u8",
        "f2",
        ">f2",
        ">f4",
        "f8",
        "g",
        "c8",
        ">c8",
        ">c16",
        "?",
    ],
)
def test_every_type_and_byte_order_keeps_its_values(fringe, tmp_path, dtype):
    array = noise((50, 3), dtype).astype(dtype)
    played = play(fringe, "read_hdf5", save(tmp_path / "in.h5", array), axes=["time", "x"], gulp=7)
    np.testing.assert_array_equal(played.samples, array)


@pytest.mark.parametrize(
    ("real", "imag", "part"),
    [("r", "i", "i1"), ("real", "imag", ">i2"), ("Re", "Im", "f2"), ("r", "i", "u1")],
)
def test_pairs_are_complex_as_a_compound_or_an_axis(fringe, tmp_path, real, imag, part):
    array = noise((20, 3), [(imag, part), (real, part)])
    path = save(tmp_path / "in.h5", array)
    save(path, np.stack([array[real], array[imag]], -1), "last")
    save(path, np.stack([array[real], array[imag]], 0), "first")
    for dataset, axes in [
        ("data", "time x"),
        ("last", "time x complex"),
        ("first", "complex time x"),
    ]:
        played = play(fringe, "read_hdf5", path, dataset=dataset, axes=axes.split())
        np.testing.assert_array_equal(played.samples, array[real] + 1j * array[imag])


@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"chunks": True},
        {"compression": "gzip", "shuffle": True},
        {"compression": "lzf", "fletcher32": True},
    ],
    ids=["contiguous", "chunked", "gzip", "lzf"],
)
def test_any_axis_order_and_storage_gives_the_same_stream(fringe, tmp_path, storage):
    array = noise((20_000, 5, 3), "i2") // 32
    names = np.array(["time", "antenna", "pol"])
    for index, order in enumerate(map(list, itertools.permutations(range(3)))):
        path = save(tmp_path / f"{index}.h5", array.transpose(order), "group/voltages", **storage)
        played = play(
            fringe, "read_hdf5", path, dataset="group/voltages", axes=list(names[order]), gulp=3001
        )
        np.testing.assert_array_equal(played.arranged(*names), array)


@pytest.mark.parametrize(
    ("dtype", "file_options", "storage"),
    [
        ("<i2", {}, {}),
        (">i2", {}, {}),
        ("<i2", {"userblock_size": 512}, {}),
        ("<c8", {"libver": ("v110", "v110")}, {}),
        ("<i2", {"libver": ("v110", "v110")}, {"maxshape": (None, 4)}),
        ("<i2", {"libver": ("v110", "v110")}, {"maxshape": (200_000, None)}),
    ],
    ids=str,
)
def test_large_chunks_with_a_hole_and_a_short_end(fringe, tmp_path, dtype, file_options, storage):
    rows = 40_000
    array = noise((3 * rows + 11, 4), dtype)
    array[rows : 2 * rows] = 7
    with h5py.File(tmp_path / "in.h5", "w", **file_options) as file:
        data = file.create_dataset(
            "data", array.shape, dtype, chunks=(rows, 4), fillvalue=array[rows, 0], **storage
        )
        data[2 * rows :] = array[2 * rows :]
        data[:rows] = array[:rows]
    played = play(fringe, "read_hdf5", tmp_path / "in.h5", gulp=35_001, start="5 samples")
    np.testing.assert_array_equal(played.samples, array[5:])
    with h5py.File(tmp_path / "link.h5", "w") as file:
        file["data"] = h5py.ExternalLink("in.h5", "data")
    np.testing.assert_array_equal(play(fringe, "read_hdf5", tmp_path / "link.h5").samples, array)


def test_a_glob_is_one_sequence_in_numeric_order(fringe, tmp_path):
    folder = tmp_path / "night [1]"
    folder.mkdir()
    array = noise((120, 2), "f4")
    for index, part in enumerate(np.split(array, 12)):
        save(folder / f"part{index}.h5", part, attrs={"axes": ["time", "pol"]})
    played = play(
        fringe, "read_hdf5", folder / "part*.h5", sample_rate=10, start_time="2024-01-01", gulp=7
    )
    np.testing.assert_array_equal(played.samples, array)
    assert len(played.sequences) == 1
    save(folder / "part12.h5", array[:, :1], attrs={"axes": ["time", "pol"]})
    assert "part12.h5' holds f32 [time, pol 1]" in refusal(
        fringe, 1, "read_hdf5", folder / "part*.h5"
    )


def test_metadata_comes_from_each_file_and_a_gap_starts_a_sequence(fringe, tmp_path):
    for name, start in [("b", 0.1), ("a", 1.1), ("c", 5.1)]:
        path = save(tmp_path / f"{name}.h5", np.full((10, 2), start), attrs={"t0": 1.7e9 + start})
        save(path, [100.0, 100.5], "header/mhz", attrs={"period": 0.1})
    played = play(
        fringe,
        "read_hdf5",
        tmp_path / "?.h5",
        axes=["time", "channel"],
        start_time={"attribute": "t0"},
        sample_rate={"attribute": "header/mhz/period", "reciprocal": True},
        frequencies={"dataset": "header/mhz", "unit": "MHz"},
    )
    np.testing.assert_array_equal(played.samples[::10, 0], [0.1, 1.1, 5.1])
    assert [s["first_frame"] for s in played.sequences] == [0, 20]
    assert (played.start, played.rate) == (nanoseconds("2023-11-14T22:13:20.1"), 10)
    assert list(played.frequencies) == [100e6, 100.5e6]
    assert "the time jumps by 3 s" in played.log
    message = refusal(fringe, 2, "read_hdf5", tmp_path / "a.h5", start_time={"attribute": "t1"})
    assert "did you mean 't0'" in message


@pytest.mark.parametrize(
    ("stored", "how", "start"),
    [
        ("2024-01-02", {}, "2024-01-02T00:00:00"),
        (60000.25, {"unit": "MJD"}, "2023-02-25T06:00:00"),
        ("2460000.750000000001", {"unit": "jd"}, "2023-02-25T06:00:00.000000086"),
        (1_700_000_000_123_456_789, {"times": 1e-9}, "2023-11-14T22:13:20.123456789"),
    ],
)
def test_times_and_periods_from_the_file_stay_exact(fringe, tmp_path, stored, how, start):
    played = play(
        fringe,
        "read_hdf5",
        save(tmp_path / "in.h5", np.arange(3.0), attrs={"t0": stored, "dt": 1 / 196e6}),
        start_time={"attribute": "t0", **how},
        sample_rate={"attribute": "dt", "reciprocal": True},
    )
    assert played.start == nanoseconds(start)
    assert played.sequences[0]["exact_sample_rate"] == "196000000"


@pytest.mark.parametrize(
    ("stored", "unit", "start", "warns"),
    [
        (57203.5, "mjd", "2015-06-30T12:00:00.5", True),
        (57203.5, "pulsar_mjd", "2015-06-30T12:00:00", False),
        (57204.5, "mjd", "2015-07-01T12:00:00", False),
    ],
)
def test_a_day_with_a_leap_second_has_two_kinds_of_mjd(
    fringe, tmp_path, stored, unit, start, warns
):
    path = save(tmp_path / "in.h5", np.arange(3.0), attrs={"tstart": stored})
    when = {"attribute": "tstart", "unit": unit}
    played = play(fringe, "read_hdf5", path, sample_rate=1, start_time=when)
    assert played.start == nanoseconds(start)
    assert ("pulsar_mjd" in played.log) == warns


def test_uneven_frame_times_survive_a_replay(fringe, tmp_path):
    path = save(save(tmp_path / "in.h5", np.arange(3.0)), [60000.0, 60000.25, 60001.0], "mjd")
    play(fringe, "read_hdf5", path, sample_rate=1, frame_times={"dataset": "mjd", "unit": "mjd"})
    os.rename(tmp_path / "played.out", tmp_path / "stored.h5")
    played = play(fringe, "read_hdf5", tmp_path / "stored.h5", start="2023-02-25T05:00:00Z")
    assert (list(played.samples), played.start) == ([1, 2], nanoseconds("2023-02-25T06:00:00"))


def test_links_and_virtual_datasets_work_from_any_folder_or_name_what_is_missing(fringe, tmp_path):
    folder = tmp_path / "elsewhere"
    folder.mkdir()
    array = noise((40, 2), "i2")
    layout = h5py.VirtualLayout(array.shape, array.dtype)
    for antenna in range(2):
        save(folder / f"{antenna}.h5", array[:, antenna])
        layout[:, antenna] = h5py.VirtualSource(f"{antenna}.h5", "data", (40,))
    array.tofile(folder / "bare.bin")
    with h5py.File(folder / "top.h5", "w") as file:
        file.create_virtual_dataset("virtual", layout)
        file["link"] = h5py.ExternalLink("1.h5", "data")
        file.create_dataset(
            "bare", array.shape, array.dtype, external=[("bare.bin", 0, array.nbytes)]
        )
    for dataset, expected in [("virtual", array), ("link", array[:, 1]), ("bare", array)]:
        played = play(fringe, "read_hdf5", folder / "top.h5", dataset=dataset)
        np.testing.assert_array_equal(played.samples, expected)
    (folder / "1.h5").unlink()
    for dataset in ["virtual", "link"]:
        message = refusal(fringe, 1, "read_hdf5", folder / "top.h5", dataset=dataset)
        assert "1.h5" in message
        assert "missing" in message


def test_a_missing_filter_is_named(fringe, tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        data = file.create_dataset(
            "data", (4,), "u1", chunks=(4,), compression=32001, allow_unknown_filter=True
        )
        data.id.write_direct_chunk((0,), b"abcd")
    assert "filter 32001 (blosc)" in refusal(fringe, 1, "read_hdf5", tmp_path / "in.h5")


def test_bad_files_and_descriptions_name_their_cause(fringe, tmp_path):
    path = save(tmp_path / "in.h5", noise((1000, 4), "f4"), "voltages")
    assert "did you mean 'voltages'" in refusal(fringe, 2, "read_hdf5", path, dataset="voltage")
    assert "has the shape [1000, 4]" in refusal(
        fringe, 2, "read_hdf5", path, dataset="voltages", axes=["time"]
    )
    assert "there is no file" in refusal(fringe, 2, "read_hdf5", tmp_path / "none*.h5")
    os.truncate(path, 9000)
    assert "truncated: it has 9000 of its" in refusal(
        fringe, 1, "read_hdf5", path, dataset="voltages"
    )
    path.write_text("some text")
    assert "not an HDF5 file" in refusal(fringe, 1, "read_hdf5", path)
    with h5py.File(path, "w") as file:
        file.create_dataset("data", (4, 1 << 20, 1 << 20), "f4", chunks=(1, 8, 8))
        file.create_dataset("long", (1 << 40,), "f4", chunks=(1024,))
        file.create_dataset("holes", (300,), "u1", chunks=(100,))[:100] = 1
    assert "beyond the limit" in refusal(fringe, 1, "read_hdf5", path)
    assert "claims 4.398 TB" in refusal(fringe, 1, "read_hdf5", path, dataset="long")
    assert "200 B of '/holes'" in play(fringe, "read_hdf5", path, dataset="holes").log


def test_the_tart_recording_unpacks_either_way(fringe, data, device):
    path = data / "tart/mg-tana-raw.hdf"
    expected = json.loads(path.with_name(path.name + ".expected.json").read_text())
    settings = {
        "axes": ["antenna", "time"],
        "start_time": {"dataset": "timestamp"},
        "sample_rate": {"dataset": "config", "key": "sampling_frequency"},
        "device": device,
    }
    after = play(fringe, "read_hdf5", path, {"block": "unpack", "bits": 1}, **settings)
    within = play(fringe, "read_hdf5", path, bits=1, **settings)
    for played in (after, within):
        assert (played.start, played.rate) == (
            nanoseconds(expected["start_time"]),
            expected["sample_rate_hz"],
        )
        assert list(played.samples[:16, 0]) == expected["first16_input0"]
        assert list(played.samples.sum(0)) == expected["sum"]


def test_foreign_visibilities_must_state_their_convention(fringe, data, tmp_path):
    path = next((data / "ska_low").glob("*.hdf5"))
    settings = {
        "dataset": "correlation_matrix/data",
        "axes": ["time", "channel", "baseline", "product"],
    }
    assert "'products' must say" in refusal(fringe, 2, "read_hdf5", path, **settings)
    settings["products"] = ["XX", "XY", "YX", "YY"]
    assert "'conjugate' must be stated" in refusal(fringe, 2, "read_hdf5", path, **settings)
    played = play(
        fringe,
        "read_hdf5",
        path,
        **settings,
        conjugate=True,
        channel_width="781.25 kHz",
        center_frequency={"attribute": "root/channel_id", "times": 781250},
    )
    with h5py.File(path) as theirs, h5py.File(tmp_path / "played.out") as ours:
        np.testing.assert_array_equal(played.samples, theirs["correlation_matrix/data"][...].conj())
        np.testing.assert_array_equal(ours["baselines"], np.transpose(np.triu_indices(256)))
    assert list(played.frequencies) == [159.375e6]


SKY = """
telescope:
  name: Zoë's array
  location: {latitude: -30 deg, longitude: 21 deg, height: 1000 m}
  antennas: antennas.csv
blocks:
  - block: simulate
    sample_rate: 1 MHz
    center_frequency: 100 MHz
    start_time: 2024-06-27T17:32:27.123456789Z
    duration: 20 ms
  - block: channelize
    channels: 16
    delay: {phase_center: {ra: 12h, dec: -30 deg}}
    quantize: {bits: 4}
"""


def contents(path):
    found = {}

    def note(name, item):
        found[name] = {key: np.asarray(value).tolist() for key, value in item.attrs.items()}
        if isinstance(item, h5py.Dataset):
            found[name]["values"] = numbers(item[...]).tolist()

    with h5py.File(path) as file:
        file.visititems(note)
    return found


@pytest.mark.parametrize(
    "later", ["", "  - {block: correlate, integration: 3 ms}\n"], ids=["ci4", "visibilities"]
)
def test_a_stored_stream_replays_from_its_path_alone(fringe, tmp_path, later):
    (tmp_path / "antennas.csv").write_text(
        "name,east,north,up,delay_ns\na,0,0,0,1\nb,9,0,0,2\nc,0,7,1,3\n"
    )
    fringe.run(SKY + later + "  - {block: write_hdf5, path: first.h5, compression: lzf}")
    play(fringe, "read_hdf5", tmp_path / "first.h5", gulp=3)
    first = contents(tmp_path / "first.h5")
    assert {
        "telescope/names",
        "sequences/0/frequencies",
        "baselines" if later else "sequences/0/scale",
    } <= set(first)
    assert contents(tmp_path / "played.out") == first
    with h5py.File(tmp_path / "first.h5", "a") as file:
        assert "block: channelize" in file.attrs["pipeline"]
        assert file["data"].dtype == (np.complex64 if later else [("r", "i1"), ("i", "i1")])
        file.attrs["format_version"] += 2  # The next version is known.
    assert "update Fringe" in refusal(fringe, 1, "read_hdf5", tmp_path / "first.h5")


def test_a_full_disk_fails_the_run_and_spares_the_old_file(fringe, tmp_path):
    source = save(tmp_path / "in.h5", noise((1 << 20,), "f4"))
    for sink in ["write_hdf5", "write_raw"]:
        (tmp_path / "out").write_text("precious")
        text = pipeline("read_hdf5", source, {}, {"block": sink, "path": "out"})
        done = fringe.run(
            text,
            "--force",
            status=1,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)),
        )
        assert sink in done.stderr
        assert "File too large" in done.stderr
        assert (tmp_path / "out").read_text() == "precious"


def test_an_interrupted_run_leaves_a_valid_file(fringe, tmp_path):
    source = save(tmp_path / "in.h5", np.arange(100))
    settings = {"sample_rate": "10 kHz", "loop": True, "realtime": True}
    path = fringe.write(
        pipeline("read_hdf5", source, settings, {"block": "write_hdf5", "path": "out.h5"})
    )
    with subprocess.Popen(
        [fringe.program, "run", path, "--device", "cpu"], cwd=tmp_path
    ) as process:
        while process.poll() is None and not (tmp_path / "out.h5.partial").exists():
            time.sleep(0.01)
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    samples = load(tmp_path / "out.h5").samples
    np.testing.assert_array_equal(samples, np.arange(len(samples)) % 100)
