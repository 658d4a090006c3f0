"""Machine code on disk.

A file's name is a digest of all that its code depends on, and it appears by an atomic rename. So
there is no index to corrupt, processes need no lock, and stale code is never looked up.
"""

import hashlib
import os
import pickle
import re
import sys
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from (hgbt[\w.]*) import", re.MULTILINE)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


@cache
def _source(module: str) -> str:
    return Path(str(sys.modules[module].__file__)).read_text(encoding="utf-8")


@cache
def source_stamp(module: str) -> str:
    """Digest a module's source with that of every hgbt module that it imports, however deep."""
    source = _source(module)
    return digest(source, [source_stamp(name) for name in _IMPORT.findall(source)])


def folders() -> list[Path]:
    """List where kernels are kept, best first. All are read; the first writable one is written."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "hgbt")]
    found = [PACKAGE / "__pycache__" / "kernels"]
    personal = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    if personal.is_absolute():  # it is not where there is no home folder
        found.append(personal / "hgbt")
    return found


def load(name: str) -> Any:
    """Return what was stored under `name`, or None."""
    for folder in folders():
        with suppress(OSError):
            check, _, payload = (folder / name).read_bytes().partition(b"\n")
            if check == _checksum(payload):
                return pickle.loads(payload)
    return None


def store(name: str, value: object) -> None:
    """Keep `value` for later processes, if any folder takes it."""
    payload = pickle.dumps(value)
    for folder in folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            draft = folder / f"{uuid.uuid4().hex}.tmp"
            draft.write_bytes(_checksum(payload) + b"\n" + payload)
            draft.replace(folder / name)
            return


def _checksum(payload: bytes) -> bytes:
    return hashlib.sha256(payload).hexdigest().encode()
