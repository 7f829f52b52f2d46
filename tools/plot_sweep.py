"""Draws the correlator's speed against the size of the array, for docs/performance.md.

Usage: fringe bench correlate --antennas 8,64,512 --csv | python tools/plot_sweep.py OUT.png
"""

import csv
import sys

from matplotlib.figure import Figure


def plot(rows: list[dict[str, str]], path: str) -> None:
    def column(key: str) -> list[float]:
        return [float(row[key]) for row in rows]

    def rate_at(milliseconds: str) -> list[float]:
        return [
            float(row["TOp/s"]) * float(row["value"]) / float(row[milliseconds]) for row in rows
        ]

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    work, ingest = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2)
    antennas = column("antennas")
    work.plot(antennas, column("TOp/s"), "o-", label="Fringe")
    work.plot(antennas, rate_at("baseline"), "s-", label=rows[0]["baseline_name"])
    work.plot(antennas, rate_at("ceiling"), "k:", label="A copy or a dense GEMM")
    work.set(ylabel="TOp/s of the triangle, int8")
    work.legend()
    ingest.plot(antennas, column("ingest Gb/s"), "o-")
    ingest.set(ylabel="Input that the kernel sustains, Gb/s", yscale="log")
    for axes in (work, ingest):
        axes.set(xlabel="Dual-polarisation antennas", xscale="log")
        axes.grid(alpha=0.3)
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    table = csv.DictReader(sys.stdin)
    plot([row for row in table if row["case"].endswith("int8")], sys.argv[1])
