"""The `fringe` command, as `python -m fringe` and as pip installs it."""

import os
import signal
import sys
from pathlib import Path

from . import _core, set_log_level


def main() -> int:
    words = ["fringe", *sys.argv[1:]]
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Only these can load blocks. The others need the program's own place among its files.
    if sys.argv[1:2] not in (["run"], ["check"], ["blocks"]):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.environ.setdefault("FRINGE_PYTHON", sys.executable)
        os.execv(Path(__file__).parent / "bin" / "fringe", words)
    if words[1] != "run":
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    set_log_level("info")
    return _core.run_command_line([os.fsencode(word) for word in words])


if __name__ == "__main__":
    sys.exit(main())
