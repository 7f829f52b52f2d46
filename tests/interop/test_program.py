"""The `fringe` program as a user meets it: statuses, messages, signals and reports."""

import csv
import json
import os
import pty
import resource
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest

CORRELATOR = """
vars: {duration: 0.1 s}
telescope:
  name: Pair
  location: {latitude: 34 deg, longitude: -107 deg, height: 2000 m}
  antennas: antennas.csv
blocks:
  - block: simulate
    sample_rate: 1 MHz
    center_frequency: 50 MHz
    start_time: 2024-06-27T17:32:27Z
    duration: ${duration}
    dtype: ci8
    repeat: true
    period: 4096 samples
  - {block: channelize, channels: 64, taps: 4}
  - {block: correlate, name: vis, integration: 100 samples}
  - {block: write_uvh5, path: out.uvh5}
"""
PACED = CORRELATOR.replace(
    "  - {block: channelize", "  - {block: throttle}\n  - {block: channelize"
)


@pytest.fixture(autouse=True)
def antennas(tmp_path):
    (tmp_path / "antennas.csv").write_text("name,east,north,up\nA,0,0,0\nB,10,5,0\n")


def start(fringe, pipeline, *args, device="cpu", **options):
    command = [fringe.program, "run", fringe.write(pipeline), "--device", device, *args]
    return subprocess.Popen(command, cwd=fringe.folder, **options)


def test_report_accounts_for_every_frame(fringe, device):
    done = fringe.run(CORRELATOR, "--report", "r.json", device=device)
    report = json.loads((fringe.folder / "r.json").read_text())
    blocks = {block["name"]: block for block in report["blocks"]}
    assert report["status"] == "completed"
    assert blocks["simulate"]["frames"] == 100_000
    assert blocks["vis"]["frames"] == 100_000 // 64 - 3
    assert blocks["vis"]["device"].startswith(device)
    assert blocks["write_uvh5"]["frames"] == 16
    assert blocks["write_uvh5"]["missing_fraction"] == pytest.approx(0.41 / 16)
    assert "busy" in done.stderr
    assert "\r" not in done.stderr


def test_a_bad_description_names_its_line_and_touches_nothing(fringe):
    (fringe.folder / "out.uvh5").write_text("old")
    done = fringe.run(CORRELATOR.replace("taps", "tabs"), "--force", status=2)
    assert "pipeline.yaml:16: channelize: unknown key 'tabs'; did you mean 'taps'" in done.stderr
    assert "--force" in fringe.run(CORRELATOR, status=2).stderr
    assert (fringe.folder / "out.uvh5").read_text() == "old"


def test_bad_usage_is_status_2(fringe):
    fringe("run", status=2)
    fringe("fly", status=2)
    assert "No such file" in fringe("run", "absent.yaml", status=2).stderr
    assert "unknown device" in fringe.run(CORRELATOR, device="tpu", status=2).stderr
    assert "did you mean 'correlate'" in fringe("blocks", "corelate", status=2).stderr


def test_a_plan_beyond_memory_is_refused_with_the_figures(fringe, device):
    done = fringe.run(CORRELATOR, "--set", "vis.gulp=1e10", device=device, status=2)
    assert "TB of memory" in done.stderr
    assert "is free" in done.stderr


def test_check_prints_the_plan_and_writes_nothing(fringe, device):
    path = fringe.write(CORRELATOR)
    plan = fringe("check", path, "--device", device).stdout
    assert "cf32 [time, channel 64, baseline 3, product 4]" in plan
    assert ("copy (inserted)" in plan) == (device == "gpu")
    assert '"channelize" -> "vis"' in fringe("check", path, "--dot").stdout
    assert not list(fringe.folder.glob("out*"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_a_complete_file(fringe, device, number):
    arguments = ["--set", "duration=1 h", "--report", "r.json"]
    with start(fringe, PACED, *arguments, device=device) as process:
        while not list(fringe.folder.glob("out.uvh5*")) and process.poll() is None:
            time.sleep(0.02)
        time.sleep(0.5)
        process.send_signal(number)
        assert process.wait(60) == 0
    report = json.loads((fringe.folder / "r.json").read_text())
    assert report["status"] == "drained"
    spectra = report["blocks"][0]["frames"] // 64 - 3
    with h5py.File(fringe.folder / "out.uvh5") as file:
        assert 100 * file["Data/nsamples"][::3, 0, 0].sum(dtype=float) == pytest.approx(spectra)
        assert np.all(file["Data/visdata"][::3, :, 0].real > 0)


def test_a_log_that_nobody_reads_does_not_end_the_run(fringe):
    with start(fringe, PACED, "--set", "duration=0.3 s", stderr=subprocess.PIPE) as process:
        process.stderr.close()
        assert process.wait(60) == 0
    assert (fringe.folder / "out.uvh5").exists()


def test_a_report_replaces_only_a_report(fringe):
    fringe.run(CORRELATOR, "--report", "r.txt")
    fringe.run(CORRELATOR, "--report", "r.txt", "--force")
    assert (
        "no report"
        in fringe.run(CORRELATOR, "--force", "--report", "antennas.csv", status=2).stderr
    )
    assert "cannot write" in fringe.run(CORRELATOR, "--force", "--report", ".", status=2).stderr


def test_complex128_sequences_of_any_length_correlate(fringe, device):
    for index, frames in enumerate([5000, 300, 5000]):
        with h5py.File(fringe.folder / f"in{index}.h5", "w") as file:
            file["data"] = np.full((frames, 2), index + 1j)
            file.attrs["start"] = f"2024-01-0{index + 1}T00:00:00Z"
    pipeline = """blocks:
      - {block: read_hdf5, path: "in*.h5", axes: [time, antenna], sample_rate: 1 kHz,
         start_time: {attribute: start}}
      - {block: correlate}
      - {block: print, elements: 1}"""
    done = fringe.run(pipeline, device=device)
    assert "rounded to single precision" in done.stderr
    means = [complex(line.split()[2]) for line in done.stdout.splitlines() if "[0]" in line]
    assert means == [1, 2, 5]


def test_a_terminal_gets_a_progress_bar(fringe):
    ours, theirs = pty.openpty()
    with start(fringe, PACED, "--set", "duration=1 s", stderr=theirs) as process:
        assert process.wait(60) == 0
    shown = os.read(ours, 1 << 16).decode()
    assert "[#" in shown
    assert "B/s" in shown
    assert "left" in shown


def test_a_full_disk_fails_the_run_and_keeps_the_older_file(fringe):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    (fringe.folder / "out.uvh5").write_text("old")
    done = fringe.run(CORRELATOR, "--set", "duration=5 s", "--force", status=1, preexec_fn=limit)
    assert "write_uvh5" in done.stderr.splitlines()[-1]
    assert "File too large" in done.stderr.splitlines()[-1]
    assert (fringe.folder / "out.uvh5").read_text() == "old"


def test_ten_times_the_input_takes_no_more_memory(fringe):
    def peak_kib(duration):
        process = start(fringe, CORRELATOR, "--set", f"duration={duration}", "--force")
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        assert status == 0
        return usage.ru_maxrss

    assert peak_kib("30 s") < 1.1 * peak_kib("3 s")


def test_print_shows_frames(fringe):
    pipeline = """blocks:
      - {block: simulate, antennas: 1, pols: 1, dtype: f32, noise: 0, duration: 9 samples}
      - {block: print, frames: 2, every: 4}"""
    lines = fringe.run(pipeline).stdout.splitlines()
    assert lines[0].startswith("print: f32 [time, antenna 1, pol 1]")
    assert [line.replace("-0", "0") for line in lines[1:]] == ["print: [0] 0", "print: [4] 0"]


@pytest.mark.parametrize(("name", "duration"), [("fx-64", "2 ms"), ("x-352", "20 ms")])
def test_the_benchmark_pipelines_run(fringe, device, name, duration):
    settings = ["--set", "antennas=3", "--set", f"duration={duration}", "--report", "r.json"]
    fringe.run(fringe.configs / f"{name}.yaml", *settings, device=device)
    assert json.loads((fringe.folder / "r.json").read_text())["blocks"][-1]["frames"] == 1


def test_every_benchmark_passes_its_own_check(fringe, device):
    names = {line.split()[0] for line in fringe("bench", "--list").stdout.splitlines()}
    rows = json.loads(fringe("bench", "--quick", "--json", "--device", device).stdout)["rows"]
    optional = set() if (fringe.program.parents[1] / "python").is_dir() else {"python"}
    assert {row["benchmark"] for row in rows} | optional == names


def test_the_sweep_is_csv(fringe):
    sweep = fringe("bench", "correlate", "--quick", "--antennas", "2,5", "--csv", "--device", "cpu")
    rows = list(csv.DictReader(sweep.stdout.splitlines()))
    assert {float(row["antennas"]) for row in rows} == {2, 5}


def test_the_reference_page_is_current(fringe):
    page = fringe.configs.parent / "docs/blocks.md"
    assert fringe("blocks", "--markdown").stdout == page.read_text(encoding="utf-8")


def test_check_gives_its_plan_to_scripts(fringe):
    path = fringe.write("""blocks:
      - {block: simulate, antennas: 4, channels: 6, dtype: ci8, sample_rate: 1 kHz, duration: 2 s,
         center_frequency: 1 GHz, split: channel}
      - {block: correlate, name: 'say "é"', integration: 0.5 s}
      - {block: gather}
      - {block: check_antennas}
      - {block: write_csv, path: health.csv}""")
    plan = json.loads(fringe("check", path, "--json", "--device", "cpu").stdout)
    source, correlator, checker, sink = plan["blocks"]
    assert (
        plan["device"] == "cpu"
        and plan["memory_bytes"]["cpu"] > source["outputs"][0]["ring_bytes"] > 0
    )
    assert (correlator["kind"], correlator["inputs"]) == ("correlate", {"in": "simulate"})
    (stream,) = correlator["outputs"]
    assert [(axis["name"], axis["size"]) for axis in stream["axes"]] == [
        ("channel", 6),
        ("baseline", 10),
        ("product", 4),
    ]
    assert (stream["dtype"], stream["frames"], stream["rate_hz"]) == ("cf32", 4, 2)
    assert stream["bytes_per_s"] == 2 * 6 * 10 * 4 * 8
    assert checker["inputs"] == {"in": 'say "é"'} and checker["outputs"][0]["rate_hz"] is None
    assert checker["outputs"][0]["columns"][1:3] == ["antenna", "pol"]
    assert sink["files"][0].endswith("health.csv") and not (fringe.folder / "health.csv").exists()
    ranks = json.loads(fringe("check", path, "--json", "--ranks", "2", "--device", "cpu").stdout)[
        "ranks"
    ]
    assert [rank["blocks"][0]["outputs"][0]["axes"][0]["offset"] for rank in ranks] == [0, 3]
    assert fringe("check", path, "--json", "--set", "simulate.antennas=0", status=2).stdout == ""
