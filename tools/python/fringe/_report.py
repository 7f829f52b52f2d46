"""What a run tells: its report, its progress and its log."""

import json
import sys
import time
from typing import Any, Literal

from . import _core
from ._plan import choose


def set_log_level(level: Literal["debug", "info", "warning", "error"]) -> None:
    """Drops the lines below this level from the log on standard error. The default is "warning"."""
    _core.set_log_level(choose(level, ("debug", "info", "warning", "error"), "level"))


class _Fields(dict[str, Any]):
    def __getattr__(self, key: str) -> Any:
        try:
            return self[key]
        except KeyError:
            raise AttributeError(key) from None


class Report(_Fields):
    """What `fringe run --report` writes. Its keys are attributes too, and it prints as a table."""

    def __init__(self, own: _core.Report) -> None:
        super().__init__(json.loads(own.json(), object_hook=_Fields))
        self._summary = own.summary().rstrip()

    def block(self, name: str) -> Any:
        """The entry of `blocks` with this name."""
        for each in self["blocks"]:
            if each["name"] == name:
                return each
        raise KeyError(f"the report has no block '{name}'")

    def __repr__(self) -> str:
        return self._summary


class Progress:
    """A bar on a terminal or in a notebook, after the first second; elsewhere a line every five."""

    def __init__(self, shown: bool) -> None:
        self._stream = sys.stderr if shown else None
        self._redraws = "ipykernel" in sys.modules or bool(self._stream and self._stream.isatty())
        self._due = time.monotonic() + (1 if self._redraws else 5)
        self._width = 0

    def show(self, pipeline: _core.Pipeline) -> None:
        if self._stream is None or time.monotonic() < self._due:
            return
        self._due = time.monotonic() + (0.2 if self._redraws else 5)
        text = pipeline.report().progress_text(self._redraws)
        self._write("\r" + text.ljust(self._width) if self._redraws else text + "\n")
        self._width = len(text) if self._redraws else 0

    def clear(self) -> None:
        if self._width:
            self._write("\r" + " " * self._width + "\r")
            self._width = 0

    def _write(self, text: str) -> None:
        try:
            print(text, end="", file=self._stream, flush=True)
        except (OSError, ValueError):  # Nobody reads it any more, which must not end the run.
            self._stream = None
