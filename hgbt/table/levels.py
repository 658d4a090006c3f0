"""The levels that a model knows of one column, and the code that any value gets."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from hashlib import blake2b
from itertools import repeat
from math import nan

import numpy as np

from hgbt.table.columns import Level
from hgbt.table.text import standard_spelling

UNKNOWN = -1
MAX_BINS = 2**16 - 1  # of any feature, and so the most levels that splits can tell apart
FEW_LEVELS = 4  # up to which each level is tried against the rest, however rare
# How other libraries make a whole code of a number.
ROUNDINGS: dict[str, Callable[[float], float]] = {
    "towards_zero": np.trunc,
    "down_from_float32": lambda value: np.floor(np.float32(value)),
}
MAX_CODE = 2**31 - 1  # of theirs
WHOLE_INTERVAL = re.compile(r"([(\[])(-?\d+)(\.0)?, (-?\d+)(?:\.0)?([)\]])")  # as pandas writes one


@dataclass(frozen=True, eq=False)
class Levels:
    """A listed level's code is its place, and NaN is the code of a missing value.

    With `has_other`, all unlisted values are one more level, "other", whose code follows the last.
    It holds the rare levels of training, and so tells the trees what to do with new ones.
    Without, an unlisted value is missing.
    """

    values: list[Level]
    has_other: bool = False
    is_ordered: bool = False  # splits are then thresholds on the codes
    matches_spellings: bool = True  # whether "OSLO" is the listed "Oslo"
    has_digests: bool = False  # whether some strings are listed only by their `digest`
    is_literal: bool = True  # False if they stand for dates, intervals or other objects
    rounding: str | None = None  # one of ROUNDINGS, if a fraction stands for a whole level
    missing_level: Level | None = None  # one that stands for a missing value

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple:
        return Levels, tuple(getattr(self, field.name) for field in fields(self))

    @property
    def n_codes(self) -> int:
        return len(self.values) + self.has_other

    @property
    def unlisted_code(self) -> float:
        return len(self.values) if self.has_other else nan

    @cached_property
    def codes(self) -> dict[Level | None, float]:
        """Each level's code, also as other types of column hold it if that is no other's."""
        codes: dict[Level | None, float] = {level: code for code, level in enumerate(self.values)}
        others = [(other, codes[level]) for level in self.values for other in _other_forms(level)]
        n_claims = Counter(other for other, _ in others)
        unique = {other: code for other, code in others if n_claims[other] + (other in codes) == 1}
        return codes | unique | {None: nan, self.missing_level: nan}

    @cached_property
    def _spellings(self) -> dict[Level, list[Level]]:
        spellings: dict[Level, list[Level]] = {}
        for level in self.values:
            spellings.setdefault(standard_spelling(level), []).append(level)
        return spellings

    @cached_property
    def are_text(self) -> set[bool]:
        return {isinstance(level, str) for level in self.values}

    def lookalikes(self, value: Level) -> Sequence[Level]:
        """Return the listed levels that an unlisted value may stand for."""
        if self.has_digests and isinstance(value, str) and (hidden := digest(value)) in self.codes:
            return [hidden]
        if self.rounding and isinstance(value, float) and abs(value) <= MAX_CODE:
            value = int(ROUNDINGS[self.rounding](value))
        return self._spellings.get(standard_spelling(value), ()) if self.values else ()

    def find_codes(self, given: Sequence, warn: Callable[[str], None] | None = None) -> list[float]:
        """Return the codes of some distinct values, or `UNKNOWN` for those that match no level."""
        codes = list(map(self.codes.get, given, repeat(UNKNOWN)))
        if not self.values or UNKNOWN not in codes:
            return codes
        for place in [place for place, code in enumerate(codes) if code == UNKNOWN]:
            if not (alike := self.lookalikes(given[place])):
                continue
            if len(alike) == 1 and self.matches_spellings:
                codes[place] = self.codes[alike[0]]
            elif warn:
                warn(
                    f"holds {given[place]!r}, which resembles {' and '.join(map(repr, alike[:3]))} "
                    "but counts as another level. Spell each level in one way"
                )
                warn = None  # one example is enough
        return codes


def digest(text: str) -> str:
    """Return a name by which a string can be recognised, but not read."""
    return "#" + blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def _other_forms(level: Level) -> Collection[Level]:
    if isinstance(level, float) and level % 1 > 0:  # 0.1 is another number in float32
        single = np.float32(level)
        return [float(str(single)) if float(single) == level else float(single)]
    if isinstance(level, str) and (interval := WHOLE_INTERVAL.fullmatch(level)):
        return [interval.expand(r"\1\2, \4\5" if interval[3] else r"\1\2.0, \4.0\5")]
    return ()
