"""Reads Universal Binary JSON (ubjson.org). Each value is a marker of its type, and then its data.

An array or an object may give its number of items after "#", and before that their one type after
"$". So `[$d#i` 3 is followed by three bare float32.
"""

from struct import Struct
from typing import Any

import numpy as np

from hgbt.model.stored import require

CONSTANTS = {b"Z": None, b"T": True, b"F": False}
CODES = {b"i": "b", b"U": "B", b"I": "h", b"l": "i", b"L": "q", b"d": "f", b"D": "d"}
NUMBERS = {marker: Struct(f">{code}") for marker, code in CODES.items()}
MAX_DEPTH = 32


def parse_ubjson(content: bytes) -> Any:
    """Return dicts, lists and Python's scalars. An array of one type of number is NumPy's."""
    reader = _Reader(content)
    value = reader.read_value(reader.take(1), MAX_DEPTH)
    require(reader.position == len(content), "there is more after its end")
    return value


class _Reader:
    def __init__(self, content: bytes) -> None:
        self.content, self.position = content, 0

    def take(self, size: int) -> bytes:
        self.position += size
        if self.position > len(self.content):
            raise ValueError("it is truncated")
        return self.content[self.position - size : self.position]

    def skip(self, marker: bytes) -> bool:
        """Pass the next byte if it is this marker."""
        is_next = self.content.startswith(marker, self.position)
        self.position += is_next
        return is_next

    def read_value(self, marker: bytes, depth_left: int) -> Any:
        if number := NUMBERS.get(marker):
            return number.unpack(self.take(number.size))[0]
        if marker in CONSTANTS:
            return CONSTANTS[marker]
        if marker in (b"S", b"C"):
            return self._read_text(1 if marker == b"C" else self._read_size())
        require(marker in (b"[", b"{"), f"byte {self.position - 1} is no marker of UBJSON")
        require(depth_left, "its values are nested too deeply")
        return self._read_container(marker == b"{", depth_left - 1)

    def _read_container(self, has_keys: bool, depth_left: int) -> Any:
        marker = self.take(1) if self.skip(b"$") else None
        size = self._read_size() if self.skip(b"#") else None
        if marker:
            require(marker in NUMBERS and size is not None, "a typed array must hold numbers")
        if marker and size is not None and not has_keys:
            number = NUMBERS[marker]
            return np.frombuffer(self.take(size * number.size), number.format)
        keys, values = [], list[Any]()
        while not self.skip(b"}" if has_keys else b"]") if size is None else len(values) < size:
            if has_keys:
                keys.append(self._read_text(self._read_size()))
            values.append(self.read_value(marker or self.take(1), depth_left))
        return dict(zip(keys, values, strict=True)) if has_keys else values

    def _read_size(self) -> int:
        marker = self.take(1)
        size = self.read_value(marker, 0) if marker in NUMBERS else None
        require(type(size) is int and size >= 0, f"a size is expected at byte {self.position}")
        return size or 0

    def _read_text(self, size: int) -> str:
        try:
            return self.take(size).decode()
        except UnicodeDecodeError:
            raise ValueError("it is damaged: a string is not in UTF-8") from None
