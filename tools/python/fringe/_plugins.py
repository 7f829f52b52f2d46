"""Loads files of blocks."""

import itertools
import os
import sys
import threading
import types
from pathlib import Path

from . import _core
from ._block import Declaration, declared
from ._driver import traceback_text

_loaded: dict[Path, tuple[bytes, dict[str, Declaration]]] = {}
_numbers = itertools.count()
_lock = threading.RLock()


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Loads a compiled library of blocks, or runs a .py file that defines some."""
    _core.load_plugin(os.fspath(path))


def load(name: bytes) -> None:
    """What C++ calls for a .py file. It runs again only if it has changed, or its blocks have."""
    shown = os.fsdecode(name)
    path = Path(shown).resolve()
    if not path.is_file():
        raise _core.ConfigError(f"cannot load the plugin {shown}: there is no such file")
    with _lock:
        try:
            source = path.read_bytes()
        except OSError as error:
            raise _core.ConfigError(f"cannot load the plugin {shown}: {error.strerror}") from None
        earlier, blocks = _loaded.get(path, (None, {}))
        if source == earlier and all(declared[kind] is each for kind, each in blocks.items()):
            return
        before = dict(declared)
        try:
            module = _run(source, path)
        except (Exception, SystemExit) as error:
            raise _core.ConfigError(
                f"cannot load the plugin {shown}: {traceback_text(error)}"
            ) from None
        blocks = {kind: each for kind, each in declared.items() if before.get(kind) is not each}
        if not blocks and not _defines_blocks(module):
            raise _core.ConfigError(
                f'the plugin {shown} holds no block; put @fringe.block("NAME") above its class'
            )
        for other, (_, theirs) in _loaded.items():
            for kind in blocks.keys() & theirs.keys():
                if other != path and before.get(kind) is theirs[kind]:
                    _core.log(2, f"the block '{kind}' of {path} takes the place of that of {other}")
        _loaded[path] = source, blocks


def _run(source: bytes, path: Path) -> types.ModuleType:
    module = types.ModuleType(f"fringe_plugin_{next(_numbers)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    # Last, so that it can import the files beside it, and they hide no library.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def _defines_blocks(module: types.ModuleType) -> bool:
    """Also by importing a package of them, which has registered its blocks before."""
    packages = {each.cls.__module__.partition(".")[0] for each in declared.values()} - {"fringe"}
    origins = [
        getattr(each, "__module__", getattr(each, "__name__", "")) for each in vars(module).values()
    ]
    return any(str(origin).partition(".")[0] in packages for origin in origins)
