"""The Python side of `fringe bench python`. Each case checks its output, and prints its figures."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import fringe
from fringe._gpu import find_cupy


@fringe.block("copy")
class Copy(fringe.Block):
    def process(self, x: Any, out: Any) -> None:
        out[...] = x


def block(quick: bool) -> list[float]:
    gulp = {"gulp": 1024}

    def chain(spans: int) -> list[dict[str, Any]]:
        samples = f"{spans * 1024} samples"
        source = {"block": "simulate", "antennas": 1, "pols": 1, "dtype": "f32", "repeat": True}
        return [source | {"duration": samples} | gulp, {"block": "copy"} | gulp]

    if not np.array_equal(
        fringe.apply(chain(300), device="cpu"), fringe.apply(chain(300)[:1], device="cpu")
    ):
        raise fringe.Error("the copy differs")
    spans = 100 if quick else 200_000
    reports = [
        fringe.run([*chain(spans), {"block": "discard"} | gulp], device="cpu") for _ in range(3)
    ]
    return [statistics.median(each.block("copy").steps / each.elapsed_s for each in reports)]


def pipeline(device: str, quick: bool) -> list[float]:
    samples = 2**14 if quick else 2**24 if device == "cpu" else 2**29
    antennas = 4 if device == "cpu" else 64
    blocks = [
        {
            "block": "simulate",
            "antennas": antennas,
            "dtype": "i8",
            "repeat": True,
            "duration": f"{samples} samples",
        },
        {"block": "channelize", "channels": 64 if quick else 1024, "quantize": {"bits": 8}},
        {"block": "correlate", "integration": "4096 samples"},
        {"block": "discard"},
    ]
    program = Path(os.readlink(f"/proc/{os.getppid()}/exe")).with_name("fringe")
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        path, report = Path(folder, "pipeline.yaml"), Path(folder, "report.json")
        path.write_text(json.dumps({"device": device, "blocks": blocks}))
        for _ in range(1 if quick else 3):
            ours.append(fringe.run(path, progress=False))
            subprocess.run(
                [program, "run", path, "--report", report], check=True, capture_output=True
            )
            theirs.append(json.loads(report.read_text()))
    if len({tuple(block["frames"] for block in each["blocks"]) for each in ours + theirs}) > 1:
        raise fringe.Error("the two runs moved different numbers of frames")
    return [
        2e-9 * antennas * samples / statistics.median(each["elapsed_s"] for each in runs)
        for runs in (ours, theirs)
    ]


def plan(size: int, device: str, quick: bool) -> list[float]:
    xp = np if device == "cpu" else find_cupy()
    if xp is None:
        return []
    if xp is not np:
        xp.cuda.Device(int(device.partition(":")[2] or 0)).use()
    propagate = fringe.PropagationPlan((size, size), 1e-2, 633e-9, 1e-3)
    x = np.linspace(-5, 5, size)
    beam = np.exp(-(x[:, None] ** 2) - x**2).astype(np.complex64)
    field = xp.asarray(beam)
    calls = 2 if quick else 10 if xp is np else 500
    times = []
    for _ in range(5):
        start = time.perf_counter()
        for _ in range(calls):
            plane = propagate.execute(field)
        if xp is not np:
            xp.cuda.get_current_stream().synchronize()
        times.append(1e6 * (time.perf_counter() - start) / calls)
    # A millimetre hardly changes so wide a beam, but for its phase.
    found = plane if xp is np else plane.get()
    if np.abs(found - beam * np.exp(2j * np.pi * 1e-3 / 633e-9)).max() > 1e-3:
        raise fringe.Error("the plane is wrong")
    return [statistics.median(times)]


if __name__ == "__main__":
    case, where, length = sys.argv[1:]
    if case == "block":
        print(*block(length == "quick"))
    elif case == "pipeline":
        print(*pipeline(where, length == "quick"))
    else:
        print(*plan(int(case), where, length == "quick"))
