"""What a string stands for: a number, a time, or another spelling of a level."""

import datetime
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

from hgbt.table.columns import Kind, Level, to_number

_DIGITS = r"[+-]?(\d+\.?\d*|\.\d+)"
PLAIN: dict[Kind, re.Pattern] = {
    "number": re.compile(rf"{_DIGITS}(e[+-]?\d+)?|[+-]?(inf|infinity|nan)", re.ASCII | re.I),
    "time": re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:.*)?)?", re.ASCII),
    "duration": re.compile(r"\d\d:\d\d(:\d\d(\.\d+)?)?", re.ASCII),
}
# ISO 8601's durations, such as "P1DT2H30M". Years and months have no fixed length.
UNITS = {"W": "weeks", "D": "days", "H": "hours", "M": "minutes", "S": "seconds"}
_PARTS = [rf"(?:(-?\d{{1,12}}(?:\.\d+)?){unit})?" for unit in UNITS]
DURATION = re.compile(r"(-?)P(?=.*[WDHMS]$){}{}(?:T{}{}{})?".format(*_PARTS), re.ASCII)
WHOLE = re.compile(r"([+-]?\d{1,100})(\.0*)?", re.ASCII)
LETTERS = re.compile(r"[^\W\d_]+")
QUOTED = re.compile(r"""b?(['"])(.*)\1""")  # also as bytes are printed
MARKER = re.compile(r"[^\w\s]+|#[A-Z/0]+[!?]?")  # of a missing number: "?", "-" or "#DIV/0!"
BLANKS = frozenset({"", "nan", "nat", "none", "null", "<na>"})  # as programs print missing values
TRUTHS = {"false": 0, "true": 1}

# Notations whose value depends on the writer's country or on a unit.
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = rf"\d{{1,4}}[-/.](\d\d?|{_MONTH})[-/.]\d{{1,4}}|(\d\d? )?{_MONTH} (\d\d?,? )?\d{{4}}"
_CLOCK = r"\d\d?:\d\d[\d:.]* ?([ap]m)?"
_DAYS = r"(-?\d+ days?,? \+?)?"
_SIGN = r"[-+\u2212(<>~]"
_CURRENCY = r"[$\u00a2-\u00a5\u20a0-\u20bf]|[a-z]{1,3}\$|[a-z]{3}\s"
AMBIGUOUS: dict[Kind, re.Pattern] = {
    "time": re.compile(
        rf"([a-z]{{3,9}},? )?({_DATE})(,?[ T]{_CLOCK}.{{0,7}})?|{_DAYS}{_CLOCK}", re.I
    ),
    "number": re.compile(
        rf"{_SIGN}?({_CURRENCY})?\s?{_SIGN}?\d+([.,'\s]\d+)*\s?(\D{{1,4}}|\s\D{{1,12}})?", re.I
    ),
}
NAMES = {"number": "numbers", "time": "dates", "duration": "times of day"}


def parse(text: str, kind: Kind) -> float | None:
    """Read a plain number, or an ISO 8601 date, time or duration as seconds. None means neither."""
    text = text.strip()
    if PLAIN[kind].fullmatch(text):
        if kind == "number":
            return float(text)
        with suppress(ValueError):  # there is no 30 February
            if kind == "duration":
                return to_number(datetime.time.fromisoformat(text))
            return to_number(datetime.datetime.fromisoformat(text + "-01" * (len(text) == 7)))
    elif kind == "duration" and (duration := DURATION.fullmatch(text)):
        sign, *counts = duration.groups("0")
        parts = dict(zip(UNITS.values(), map(float, counts), strict=True))
        with suppress(OverflowError):
            length = datetime.timedelta(**parts)
            return (-length if sign else length).total_seconds()
    return float("nan") if is_blank(text) else None


def parse_all(values: list, kind: Kind) -> list:
    """Parse the strings among some values. Python's own parser is far quicker, where it agrees."""
    with suppress(TypeError, ValueError):
        if kind == "number" and (joined := "".join(values)).isascii() and "_" not in joined:
            return list(map(float, values))
    return [parse(each, kind) if isinstance(each, str) else each for each in values]


def is_blank(text: str) -> bool:
    return text.strip().lower() in BLANKS


def plain_kind(sample: Sequence[Level]) -> Kind | None:
    """Return the kind that `parse` makes of most of some distinct values, if there is one."""
    for kind in PLAIN:
        if 2 * sum(parse(str(value), kind) is not None for value in sample) > len(sample):
            return kind
    return None


def ambiguous_example(sample: Sequence[Level]) -> tuple[Kind, str] | None:
    """If most values look like numbers or dates that `parse` cannot read, return one of them."""
    for kind, pattern in AMBIGUOUS.items():
        found = [text for value in sample if pattern.fullmatch(text := str(value).strip())]
        if 2 * len(found) > len(sample):
            return kind, next((text for text in found if parse(text, kind) is None), found[0])
    return None


def standard_spelling(level: Level) -> Level:
    """Return what is equal for 1, "1.0" and "True", or for "Oslo" and " OSLO"."""
    if not isinstance(level, str):
        return level
    if level.isdecimal() and len(level) <= 100:
        return int(level)
    if level.endswith(("'", '"')) and (quoted := QUOTED.fullmatch(level)):
        level = quoted[2]
    text = " ".join((level if level.isascii() else unicodedata.normalize("NFKC", level)).split())
    if not text[:1].isalpha():
        if whole := WHOLE.fullmatch(text):
            return int(whole[1])  # exact, unlike a float
        for kind in PLAIN:
            if (number := parse(text, kind)) is not None and number == number:
                return number
    text = text.casefold()
    return TRUTHS.get(text, text)
