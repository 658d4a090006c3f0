"""A tree of plain values and arrays as one checked file. docs/storage.md defines the layout."""

import datetime
import json
import math
import os
import re
import secrets
import shutil
import struct
import zlib
from collections.abc import Callable, Collection, Mapping, Set
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from hgbt.jit.views import Array

MAGIC = b"\x89hgbt\r\n\x1a"  # a transfer as text spoils these bytes first
PREFIX = struct.Struct("<8sIQQ")  # magic; CRC-32 of the body; sizes of its JSON and of its data
ALIGNMENT = 8
TAG = "$"
RAW_DTYPE = re.compile(r"[<|][biufSUMm][1-9]\d*(\[\w+\])?")
LAST_CHARACTER = 0x10FFFF

PLAIN = frozenset({type(None), bool, int, str})
FROM_ITEMS: dict[str, Callable[[list], Any]] = {"tuple": tuple, "set": set, "dict": dict}
FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "float": float,
    "Decimal": Decimal,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
}
AS_TEXT = frozenset({Decimal, datetime.date, datetime.datetime})


def can_hold(value: Any) -> bool:
    try:
        _to_json(value, bytearray())
    except TypeError:
        return False
    return True


def pack(tree: Any) -> bytes:
    data = bytearray()
    text = json.dumps(_to_json(tree, data), separators=(",", ":")).encode()
    text += b" " * (-len(text) % ALIGNMENT)
    checksum = zlib.crc32(data, zlib.crc32(text))
    return b"".join([PREFIX.pack(MAGIC, checksum, len(text), len(data)), text, data])


def unpack(content: bytes) -> Any:
    """Return the tree, or raise a ValueError."""
    if len(content) < PREFIX.size:
        raise ValueError("it is truncated")
    _, checksum, n_text, n_data = PREFIX.unpack_from(content)
    size = PREFIX.size + n_text + n_data
    if len(content) != size:
        fault = "truncated" if len(content) < size else "damaged"
        raise ValueError(f"it is {fault}: it has {len(content):,} bytes, and should have {size:,}")
    body = memoryview(content)[PREFIX.size :]
    if zlib.crc32(body) != checksum:
        raise ValueError("it is damaged: its checksum is wrong")
    try:
        return json.loads(
            str(body[:n_text], "ascii"), object_hook=_Reader(bytearray(body[n_text:]))
        )
    except (ArithmeticError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"it is damaged: its content cannot be read ({error!r})") from None


def read_file(path: str | os.PathLike) -> bytes:
    with Path(path).open("rb") as file:
        start = file.read(len(MAGIC))
        if not MAGIC.startswith(start):
            raise ValueError("it is not a file written by the save method of an hgbt model")
        return start + file.read()


def replace_file(path: str | os.PathLike, content: bytes) -> None:
    """Write beside the target and rename, so that it is either the old file or the new one."""
    target = Path(path).resolve()  # through links, as a plain write would go
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot save to {os.fspath(path)!r}, which is not a regular file.")
    draft = target.with_name(f".hgbt-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def _to_json(value: Any, data: bytearray) -> Any:
    """Return what `json` can write, and append the bytes of arrays to `data`."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {TAG: "float", "text": str(value)}
    if type(value) in AS_TEXT:
        return {TAG: type(value).__name__, "text": str(value)}
    if isinstance(value, np.ndarray):
        return _array_to_json(value, data)
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and key != TAG for key in value):
            return {key: _to_json(item, data) for key, item in value.items()}
        return {TAG: "dict", "items": _to_json([list(pair) for pair in value.items()], data)}
    if isinstance(value, Collection) and not isinstance(value, bytes):
        items = [item if type(item) in PLAIN else _to_json(item, data) for item in value]
        if isinstance(value, Set):
            return {TAG: "set", "items": sorted(items, key=repr)}
        return {TAG: "tuple", "items": items} if isinstance(value, tuple) else items
    raise TypeError(f"a model file cannot hold {value!r}, of type {type(value).__name__}")


def _array_to_json(array: Array, data: bytearray) -> dict[str, Any]:
    shape = list(array.shape)
    if array.dtype.kind in "OT":
        tag = "objects" if array.dtype.kind == "O" else "strings"
        return {TAG: tag, "shape": shape, "items": _to_json(array.ravel().tolist(), data)}
    dtype, offset = array.dtype.newbyteorder("<"), len(data)
    if not RAW_DTYPE.fullmatch(dtype.str):
        raise TypeError(f"a model file cannot hold an array of {array.dtype}")
    data += array.astype(dtype, copy=False).tobytes()
    data += bytes(-len(data) % ALIGNMENT)
    return {TAG: "array", "dtype": dtype.str, "shape": shape, "offset": offset}


class _Reader:
    """Turns each tagged JSON object into its value, innermost first."""

    def __init__(self, data: bytearray) -> None:
        self._data, self._n_used = data, 0

    def __call__(self, fields: dict[str, Any]) -> Any:
        if TAG not in fields:
            return fields
        tag = fields[TAG]
        if tag in FROM_TEXT:
            return FROM_TEXT[tag](fields["text"])
        if tag in FROM_ITEMS:
            return FROM_ITEMS[tag](fields["items"])
        if tag == "array":
            return self._read_array(fields["dtype"], fields["shape"], fields["offset"])
        if tag in ("objects", "strings"):
            array = np.fromiter(fields["items"], object).reshape(fields["shape"])
            return array if tag == "objects" else array.astype("T")
        raise ValueError(f"unknown tag {tag!r}")

    def _read_array(self, dtype: str, shape: list[int], offset: int) -> Array:
        if not RAW_DTYPE.fullmatch(dtype) or not all(type(n) is int and n >= 0 for n in shape):
            raise ValueError(f"no array has type {dtype!r} and shape {shape!r}")
        if offset < self._n_used:  # so a model is never much larger than its file
            raise ValueError("arrays overlap")
        array = np.frombuffer(self._data, dtype, math.prod(shape), offset)
        if array.dtype.kind == "U" and array.view("<u4").max(initial=0) > LAST_CHARACTER:
            raise ValueError("an array of strings is not Unicode")
        self._n_used = offset + array.nbytes
        return array.reshape(shape)
