"""The monitor's plots: their numbers, and the page in a real browser."""

import json
import shutil

import h5py
import numpy as np
import pytest
from browser import browsing
from test_monitor import LIVE, NAME, monitored

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="no Chromium")

ODD = "<i>&=7"


def array(fringe, antennas, channels, blocks, faults="[]"):
    """A source at the zenith. Each X cable is 10 ns longer than the last, and Y shorter."""
    names = [ODD if n == 7 else f"S{n}" for n in range(antennas)]
    rows = [f"{name},{n % 19},{n // 19},0,{n % 30}0,-{n % 30}0" for n, name in enumerate(names)]
    fringe.write("\n".join(["name,east,north,up,delay_ns_x,delay_ns_y", *rows]), "array.csv")
    return f"""
telescope: {{location: {{latitude: 30 deg, longitude: 0 deg}}, antennas: array.csv}}
blocks:
  - {{block: simulate, channels: {channels}, dtype: ci8, sample_rate: 256 Hz, channel_width: 1 MHz,
     center_frequency: 150 MHz, sources: [{{l: 0, m: 0, flux: 2}}], faults: {faults}, gulp: 64}}
  - {{block: throttle}}
  - {{block: correlate, integration: 128 samples}}
{blocks}"""


def plots_of(monitor, query, stream="correlate"):
    plots = monitor.until(
        f"/previews?{query}", lambda plots: all(p["values"] or p.get("note") for p in plots)
    )
    return {plot["kind"]: plot for plot in plots if plot["stream"] == stream}


def test_previews_follow_each_watchers_choice(fringe, device):
    blocks = (
        "  - {block: write_hdf5, path: vis.h5}\n  - {block: flag, input: correlate, antennas: S2}"
    )
    with monitored(fringe, array(fringe, 12, 32, blocks), device=device) as monitor:
        pair = plots_of(monitor, "antenna=S11&with=%3Ci%3E%26%3D7&product=YY")
        one = plots_of(monitor, "antenna=S3")
        flagged = plots_of(monitor, "antenna=S3", "flag")
        again = json.loads(monitor.ask("/previews?antenna=S11&with=%3Ci%3E%26%3D7&product=YY")[1])
        crossed = plots_of(monitor, "product=XY")["matrix"]
        unknown = plots_of(monitor, "antenna=S99")
    assert all(plot["values"] for plot in again)
    assert pair["spectrum"]["labels"] == [ODD, "S11"] and pair["phase"]["product"] == "YY"
    assert pair["spectrum"]["products"] == ["XX", "XY", "YX", "YY"]
    assert pair["delays"]["peaks_ns"] == pytest.approx([-40], abs=3)
    assert one["delays"]["labels"] == ["S0 × S3", "S1 × S3", "S2 × S3", "S3 × S4"]
    assert one["delays"]["peaks_ns"] == pytest.approx([30, 20, 10, 10], abs=3)
    assert max(one["delays"]["values"]) > 0.9 * np.mean(one["amplitude"]["values"])
    assert len(crossed["values"]) == 144 and max(crossed["values"]) < 0.5 * np.min(crossed["autos"])
    assert flagged["delays"]["peaks_ns"][2] is None
    assert set(flagged["phase"]["values"][64:96]) == {None}
    assert unknown["phase"]["note"] == "it has no antenna S99" and not unknown["phase"]["values"]
    with h5py.File(fringe.folder / "vis.h5") as file:
        baseline = file["data"][:, :, 7 * 12 - 21 + 4, 3]
    assert np.isclose(np.angle(baseline), pair["phase"]["values"], atol=1e-5).all(axis=1).any()


def test_previews_take_the_names_of_a_live_selection(fringe):
    pipeline = array(fringe, 6, 8, "").replace(
        "  - {block: correlate", "  - {block: select, antennas: [S0, S1]}\n  - {block: correlate"
    )
    with monitored(fringe, pipeline) as monitor:
        assert plots_of(monitor, "")["delays"]["labels"] == ["S0 × S1"]
        fringe("set", monitor.port, "select.antennas=[S0,S5]")
        plots = monitor.until("/previews", lambda plots: plots[3]["labels"] == ["S0 × S5"])
    assert plots[3]["peaks_ns"] == pytest.approx([50], abs=4)


@needs_chromium
def test_the_page_draws_the_run_and_keeps_names_as_text(fringe):
    with (
        monitored(fringe, LIVE) as monitor,
        browsing(fringe.folder, f"http://127.0.0.1:{monitor.port}/") as page,
    ):
        page.until("document.getElementById('bottleneck').textContent.startsWith('Bottleneck: ')")
        page.until("document.querySelector('[data-kind=image] small').textContent.endsWith('Z')")
        kinds = page.value("[...document.querySelectorAll('figure')].map((n) => n.dataset.kind)")
        assert kinds == ["spectrum", "phase", "amplitude", "delays", "matrix", "image"]
        assert page.texts("img, b") == []
        assert page.texts("h1") == ["<b>night</b>"] and NAME in page.texts("svg .name")
        assert page.texts("#state")[0].startswith("running for")


@needs_chromium
def test_the_page_finds_a_way_through_352_antennas(fringe):
    blocks = "  - {block: check_antennas}\n  - {block: solve, input: correlate}"
    faults = "[{antenna: S300, kind: dead}, {antenna: S40, kind: swapped}]"
    with (
        monitored(fringe, array(fringe, 352, 4, blocks, faults)) as monitor,
        browsing(fringe.folder, f"http://127.0.0.1:{monitor.port}/?product=YY") as page,
    ):
        page.until("document.querySelectorAll('[data-kind=states] button').length === 352")
        assert page.texts("[data-kind=states] > small") == ["swapped: S40; dead: S300"]
        assert len(page.texts("[data-kind=records] tr")) == 1 + 704
        assert ODD in page.texts("#antenna option") and page.texts("td i, option i") == []

        page.click("button[value=S300]", "location.search.includes('antenna=S300')")
        page.until("document.querySelectorAll('[data-kind=records] tr').length === 3")
        assert page.texts("[data-kind=records] td:last-child") == ["dead", "dead"]

        page.until("/YY.*Z/.test(document.querySelector('[data-kind=matrix] small').textContent)")
        page.click("[data-kind=matrix] canvas", "location.search.includes('7&with=S351')", 351, 7)
        page.until("document.getElementById('with').value === 'S351'")
        assert page.value("location.search") == "?antenna=%3Ci%3E%26%3D7&with=S351&product=YY"
        page.value("""{ const menu = document.getElementById('product');
            menu.value = 'XY'; menu.dispatchEvent(new Event('change')) }""")
        page.until("/XY.*Z/.test(document.querySelector('[data-kind=delays] small').textContent)")

        # The dead antenna has no solution, so its column is blank.
        opaque = page.until("""{
            const canvas = document.querySelector('[data-kind=gain_phases] canvas');
            const row = canvas.getContext('2d').getImageData(0, 5, 352, 1).data;
            row[3] && [...row].filter((_, n) => n % 4 === 3) }""")
        assert opaque[300] == 0 and sum(alpha > 0 for alpha in opaque) >= 350
