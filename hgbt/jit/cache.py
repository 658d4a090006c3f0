"""Machine code on disk.

A file's name is a digest of all that its code depends on, and it appears by an atomic rename. So
there is no index to corrupt, processes need no lock, and stale code is never looked up.
"""

import hashlib
import os
import pickle
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[1]
UNCACHED = uuid.uuid4().hex  # stands for what no other process could recognise


def digest(*parts: object) -> str:
    """Hash the `repr` of some things. If `UNCACHED` is in any of them, it is in the result."""
    text = repr(parts)
    return hashlib.sha256(text.encode()).hexdigest()[:20] + UNCACHED * (UNCACHED in text)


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
    if UNCACHED in name:
        return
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
