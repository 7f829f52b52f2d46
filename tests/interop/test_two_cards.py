"""A pipeline across two GPUs, on one card that tests/plugins/two_cards shows as two."""

import os
import re

import pytest
from conftest import PROGRAM

PIPELINE = """blocks:
  - {block: simulate, dtype: ci8, antennas: 8, sample_rate: 1 MHz, duration: 1 s, device: 'gpu:0'}
  - {block: channelize, channels: 64, quantize: {}, device: 'gpu:0'}
  - {block: flag, antennas: [1], device: 'gpu:0'}
  - {block: correlate, integration: 1024 samples, device: 'gpu:SECOND'}
  - {block: reduce, integration: 2 samples, device: 'gpu:0'}
  - {block: write_raw, path: SECOND.raw}
"""


@pytest.mark.parametrize("device", ["gpu"], indirect=True)
@pytest.mark.parametrize("apart", [False, True])
def test_copies_use_peer_access_where_there_is_any(fringe, device, apart):
    environment = {**os.environ, "LD_PRELOAD": str(PROGRAM.parents[1] / "lib/libtwo_cards.so")}
    if apart:
        environment["TWO_CARDS_APART"] = "1"
    log = fringe.run(PIPELINE.replace("SECOND", "1"), device=device, env=environment).stderr
    way = "by the host" if apart else "directly"
    assert set(re.findall(r"copied: (.*)", log)) == {f"0 to 1 {way}", f"1 to 0 {way}"}
    assert ("no peer access" in log) == apart

    fringe.run(PIPELINE.replace("SECOND", "0"), device=device)
    one, two = ((fringe.folder / f"{second}.raw").read_bytes() for second in (0, 1))
    assert any(one) and one == two
