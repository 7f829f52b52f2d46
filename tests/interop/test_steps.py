"""What the example pipelines do between their first step and their last, and the memory they take.

Needs only pytest, to suit any GPU host.
"""

import contextlib
import json
import os
import re
import subprocess
import time
from pathlib import Path

import pytest
from conftest import PROGRAM, ROOT

WATCHER = PROGRAM.parents[1] / "lib/libwatch_steps.so"
UNITS = {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9}

# Each runs for many steps. A gulp is set where the input is too short for that.
EXAMPLES = {
    "beamformer": ["simulate.duration=0.3 s"],
    "burst-trigger": [],
    "cluster": ["duration=200 ms"],
    "demo": [],
    "diffraction": [],
    "dispersed-pulse": [],
    "fx-64": ["duration=150 ms"],
    "hologram": [],
    "imager": ["duration=0.5 s"],
    "north-arm": [
        "file={data}/lwa/north-arm.h5",
        "antennas={data}/lwa/north-arm-antennas.csv",
        "vis.gulp=128",
    ],
    "rehearsal-receive": ["listen=127.0.0.1:0", "receive_udp.timeout=0.2 s"],
    "rehearsal-send": [],
    "self-calibration": [],
    "ska-low": [
        "file={data}/ska_low/*.hdf5",
        "antennas={data}/ska_low/antenna_locations.txt",
    ],
    "spectrometer": ["simulate.duration=10 s"],
    "tart": [
        "file={data}/tart/mg-tana-raw.hdf",
        "antennas={data}/tart/antennas.csv",
        "channelize.gulp=32768",
    ],
    "x-352": ["duration=3 s"],
}
PAIRED = ["rehearsal-receive", "rehearsal-send"]

TROUBLED = """
telescope: {location: {latitude: -26.7 deg, longitude: 116.67 deg, height: 350 m}, antennas: TABLE}
blocks:
  - {block: simulate, dtype: ci8, sample_rate: 4 MHz, center_frequency: 150 MHz, duration: 2 s,
     start_time: 2025-01-01T00:00:00Z, repeat: true}
  - {block: flag, antennas: [1]}
  - block: channelize
    channels: 64
    gulp: 65536
    delay: {phase_center: {ra: 217 deg, dec: -27 deg}}
    gain: {gains: [GAINS]}
    quantize: {bits: 4}
  - {block: flag_rfi}
  - {block: correlate, integration: 4096 samples}
  - {block: flag_visibilities, window: 2 samples}
  - {block: check_antennas}
  - {block: steer, set: more_flags.antennas}
  - {block: flag, name: more_flags, input: flag_visibilities, antennas: [3]}
  - {block: image, size: 64, per_channel: true}
  - {block: discard}
  - {block: rephase, input: more_flags, phase_center: {ra: 218 deg, dec: -27 deg}}
  - {block: image, name: track, size: 64, integration: 4 samples, weighting: briggs}
  - {block: write_fits, path: track.fits, overwrite: true}
"""

on_gpu = pytest.mark.parametrize("device", ["gpu"], indirect=True)


def settings(name, data):
    return [word for each in EXAMPLES[name] for word in ("--set", each.format(data=data))]


def watched(text):
    """What a run's steps did that they should not have."""
    return sorted(set(re.findall(r"watched: (.*)", text)))


@pytest.fixture
def watching(device):
    return {**os.environ, "LD_PRELOAD": str(WATCHER)}


def stated_bytes(plan, device):
    """The memory that `fringe check` states, and the share of that which is not the pipeline's."""
    found = re.search(rf"memory on {device}\S*: (\S+) (\w+), of which (\S+) (\w+)", plan)
    return float(found[1]) * UNITS[found[2]], float(found[3]) * UNITS[found[4]]


def test_every_example_is_listed():
    assert {path.stem for path in (ROOT / "configs").glob("*.yaml")} == set(EXAMPLES)


@on_gpu
@pytest.mark.parametrize("name", sorted(set(EXAMPLES) - set(PAIRED)))
def test_no_later_step_waits_or_allocates(fringe, data, device, watching, name):
    pipeline = fringe.configs / f"{name}.yaml"
    options = settings(name, data)
    done = fringe.run(pipeline, *options, "--report", "r.json", device=device, env=watching)
    assert watched(done.stderr) == []

    report = json.loads((fringe.folder / "r.json").read_text())
    stepped = {block["name"] for block in report["blocks"] if block["steps"] > 1}
    assert stepped <= set(re.findall(r"watching (.*)", done.stderr))

    blocks = [block for block in report["blocks"] if block["device"].startswith("gpu")]
    plan = fringe("check", pipeline, *options, "--device", device, "--force").stdout
    unplanned = sum(block["allocated_bytes"] - block["planned_bytes"] for block in blocks)
    assert blocks == [] or abs(unplanned) < 0.1 * stated_bytes(plan, device)[0]


@on_gpu
def test_nor_does_a_step_of_the_rehearsal(fringe, data, device, watching):
    command = [PROGRAM, "run", fringe.configs / f"{PAIRED[0]}.yaml", "--device", device]
    command += ["--set", "listen=127.0.0.1:0"]
    with subprocess.Popen(
        command, cwd=fringe.folder, env=watching, stderr=subprocess.PIPE, text=True
    ) as receiver:
        try:
            found = filter(None, (re.search(r"127\.0\.0\.1:\d+", line) for line in receiver.stderr))
            options = ["--set", f"send_udp.destination={next(found)[0]}", "--set", "duration=2 s"]
            sender = fringe.run(
                fringe.configs / f"{PAIRED[1]}.yaml", *options, device=device, env=watching
            )
            log = receiver.communicate(timeout=60)[1]
        finally:
            receiver.kill()
    assert "watching correlate" in log
    assert watched(log + sender.stderr) == []


@on_gpu
def test_nor_with_a_dead_antenna_flags_and_a_phase_centre(fringe, device, watching):
    table = fringe.configs / "demo-antennas.csv"
    text = TROUBLED.replace("TABLE", str(table)).replace("GAINS", "1, " * 31 + "0")
    done = fringe.run(text, device=device, env=watching)
    assert "watching image" in done.stderr
    assert watched(done.stderr) == []


def test_a_long_gulp_does_not_inflate_the_filter_banks_memory(fringe):
    pipeline = """blocks:
      - {block: simulate, dtype: i8, antennas: 8, sample_rate: 1 MHz, duration: 4 s, repeat: true}
      - {block: channelize, channels: 64, quantize: {}, gulp: 4000000}
      - {block: discard}"""
    fringe.run(pipeline, "--report", "r.json")
    block = json.loads((fringe.folder / "r.json").read_text())["blocks"][1]
    assert block["planned_bytes"] == pytest.approx(block["allocated_bytes"], rel=0.15)


def test_a_plan_that_only_just_fits_keeps_its_gulps(fringe):
    free = 1024 * int(re.search(r"MemAvailable: +(\d+)", Path("/proc/meminfo").read_text())[1])
    with contextlib.suppress(OSError, ValueError):
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    source = f"block: simulate, sample_rate: 1 MHz, buffer: {int(0.94 * free / 16)} samples"
    plan = fringe(
        "check", fringe.write(f"blocks: [{{{source}}}, {{block: detect}}]"), "--device", "cpu"
    )
    assert "shortened" not in plan.stdout


@pytest.mark.parametrize(
    ("name", "options"),
    [("fx-64", ["duration=100 ms", "antennas=16"]), ("x-352", ["duration=1 s", "antennas=128"])],
)
def test_check_states_the_peak_of_host_memory(fringe, name, options):
    arguments = [fringe.configs / f"{name}.yaml", "--device", "cpu"]
    arguments += [word for each in options for word in ("--set", each)]
    stated, _ = stated_bytes(fringe("check", *arguments).stdout, "cpu")
    peak = 0
    with subprocess.Popen([PROGRAM, "run", *arguments], stderr=subprocess.DEVNULL) as run:
        while run.poll() is None:
            # The resident size would count a ring twice, since it is mapped twice.
            with contextlib.suppress(ProcessLookupError):
                sizes = Path(f"/proc/{run.pid}/smaps_rollup").read_text()
                peak = max(peak, 1024 * int(re.search(r"Pss: +(\d+)", sizes)[1]))
            time.sleep(0.02)
    assert run.returncode == 0
    assert peak == pytest.approx(stated, rel=0.1)
