"""Learns a schema from the training rows: what each column holds, and which levels it has."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import tzinfo
from operator import countOf
from typing import Any

import numpy as np

from hgbt.jit.views import Array
from hgbt.numeric.cluster import ALONE, Cluster
from hgbt.table import text
from hgbt.table.columns import Column, Kind, Level, Order, describe_zone, merge_orders
from hgbt.table.levels import FEW_LEVELS, MAX_BINS, UNKNOWN, Levels, digest
from hgbt.table.schema import MAX_LEVELS, Schema, Warn, refuse_mixture
from hgbt.table.sources import Source, find_column, naming

LISTED_LEVELS = 20  # a column with no more lists its rare levels too
MANY_VALUES = 64  # beyond which fractions and dates are no codes, however often they recur
LEAST_RECURRENCE = 0.01  # of new rows, that must have a level seen once for those to be kept
MANY_GRADES = 255  # beyond which ordered text that does not recur is taken for ids
CODE_LETTERS = 3  # up to which a value is a code, such as an airport's
FREE_WORDS = 3  # in a typical value of free text
SAMPLED_VALUES = 200  # that tell what a column's text is

Counts = dict[Level, int]


@dataclass(frozen=True)
class ColumnSettings:
    categorical_features: Any = "from_dtype"
    min_samples_category: int = 10
    ignored: Collection[int] = ()
    monotone: Collection[int] = ()


@dataclass(frozen=True)
class Survey:
    """What the training rows hold in one column, over the whole cluster."""

    kind: Kind
    counts: Counts | None  # in order of value, if it has levels or text
    order: Order | None
    is_literal: bool  # whether its values are all plain strings and numbers
    zone: tzinfo | None

    def sample(self) -> list[Level]:
        values = list(self.counts or ())
        return values[:: 1 + len(values) // SAMPLED_VALUES]

    def has_marker(self) -> bool:
        """Tell whether it has a cell that would turn a file's column of numbers into text."""
        return any(text.MARKER.fullmatch(each) for each in self.counts or () if type(each) is str)

    def has_wording(self) -> bool:
        """Tell text from codes such as "customer 17", which differ only in their digits."""
        wordings = {tuple(text.LETTERS.findall(str(each))) for each in self.sample()}
        return sum(len("".join(each)) > CODE_LETTERS for each in wordings) > MANY_VALUES

    def is_free_text(self, min_count: int) -> bool:
        if len(self.counts or ()) <= MANY_VALUES or not self.is_mostly_rare(min_count):
            return False
        lengths = [len(str(each).split(maxsplit=FREE_WORDS)) for each in self.sample()]
        return bool(np.median(lengths) >= FREE_WORDS) and self.has_wording()

    def is_mostly_rare(self, min_count: int) -> bool:
        """Tell whether splits on levels would lose most rows. A filler such as "0" is left out."""
        counts = list((self.counts or {}).values())
        n_rare = sum(count for count in counts if count < min_count)
        return len(counts) > FEW_LEVELS and 2 * n_rare > sum(counts) - max(counts)


class Inference:
    """Reads the columns that are not plain numbers. Only the `rows` count; by default, all."""

    def __init__(
        self,
        source: Source,
        settings: ColumnSettings,
        rows: Array | None = None,
        cluster: Cluster = ALONE,
    ) -> None:
        self.source, self._settings, self._rows, self._cluster = source, settings, rows, cluster
        self.opened: dict[int, Column] = {}  # for `Schema.encode`, which need not read them again
        self._surveys: dict[int, Survey] = {}
        self._ambiguous: set[int] = set()  # columns whose notation has had a warning

    def learn(self) -> Schema:
        source, settings = self.source, self._settings
        declared = _declared(source, settings.categorical_features)
        infers = isinstance(settings.categorical_features, str) and source.infers_categories
        self._survey(declared.union(source.irregular).difference(settings.ignored), declared)
        levels: dict[int, Levels] = {}
        kinds: dict[int, Kind] = {}
        parsed = []
        for index, survey in self._surveys.items():
            has_text = any(isinstance(level, str) for level in survey.counts or ())
            is_categorical = index in declared or (infers and survey.kind == "level")
            empty = Levels([], is_literal=survey.is_literal)
            if (is_categorical or has_text) and self._takes_order(index, index in declared):
                assert survey.order is not None
                levels[index] = replace(empty, values=survey.order.values, is_ordered=True)
            elif has_text and index not in declared and (kind := self._read(index, is_categorical)):
                kinds[index] = kind
                parsed.append(index)
            elif is_categorical:
                if index not in declared:
                    with naming(source, index):
                        refuse_mixture(survey.counts or ())
                levels[index] = self._extend(empty, survey.counts or {})
            else:
                kinds[index] = survey.kind
        return Schema(
            n_columns=source.n_columns,
            names=source.string_names,
            levels=levels,
            times={index: kind for index, kind in kinds.items() if kind in ("time", "duration")},
            ignored=tuple(settings.ignored),
            parsed=tuple(parsed),
            printed_names=source.printed_names,
            zones={
                index: describe_zone(self.zone_of(index))
                for index, kind in kinds.items()
                if kind == "time" and index not in parsed
            },
        )

    def extend(self, schema: Schema) -> Schema:
        """Add the new levels to the schema of an earlier fit."""
        self._survey(schema.levels, schema.levels)
        extended = {}
        for index, known in schema.levels.items():
            survey = self._surveys[index]
            counts = survey.counts or {}
            codes = known.find_codes(list(counts))
            new = {
                level: counts[level]
                for level, code in zip(counts, codes, strict=True)
                if code == UNKNOWN
            }
            if not new or len(known) >= MAX_BINS - 1:
                continue
            if not known.is_ordered:
                if known.values and known.are_text.isdisjoint(type(each) is str for each in new):
                    continue  # `encode` judges a column that has changed its kind
                extended[index] = self._extend(known, new)
                continue
            merged = merge_orders([known.values, survey.order.values]) if survey.order else None
            if merged is None:
                raise ValueError(
                    f"{self.source.describe(index)} is ordered, and its new level "
                    f"{next(iter(new))!r} has no place in the order. Pass it as an ordered "
                    "categorical that has the earlier levels too, in their order."
                )
            extended[index] = replace(known, values=merged)
        return replace(schema, levels=schema.levels | extended)

    def statistic_levels(self, schema: Schema) -> dict[int, Levels]:
        """Return the levels that statistics can be had of, in each column that may hold codes."""
        found = {}
        for index, survey in self._surveys.items():
            counts = survey.counts or {}
            may_be_codes = index in schema.parsed and _are_whole(survey.sample())
            if (index in schema.levels or may_be_codes) and index not in self._settings.monotone:
                if len(counts) > LISTED_LEVELS:
                    found[index] = _hide_single_levels(counts)
                else:
                    found[index] = schema.levels.get(index, Levels(list(counts), has_other=True))
        return found

    def zone_of(self, index: int) -> tzinfo | None:
        return self._surveys[index].zone

    def text_columns(self, schema: Schema) -> list[int]:
        """List the categoricals whose levels are many, and differ in their words."""
        return [index for index in schema.unordered_columns if self._surveys[index].has_wording()]

    def warn_of_free_text(self, schema: Schema) -> None:
        if not isinstance(self._settings.categorical_features, str):
            return  # the user has chosen the categoricals
        for index in schema.unordered_columns:
            is_text = self._surveys[index].is_free_text(self._settings.min_samples_category)
            if is_text and index not in self._ambiguous:
                self._cluster.warn(
                    f"{self.source.describe(index)} holds free text, which is too varied to learn "
                    "from as categories. To learn from its words, use hgbt.preset('accurate') or "
                    "text_features=True. Otherwise drop the column."
                )

    def complete_columns(self, n_rows: int) -> list[int]:
        """List the columns of levels in which none of the `n_rows` is missing."""
        surveys = self._surveys.items()
        return [index for index, one in surveys if sum((one.counts or {}).values()) == n_rows]

    def _survey(self, columns: Collection[int], categorical: Collection[int]) -> None:
        source, local = self.source, {}
        for index in sorted(columns):
            with naming(source, index):
                column, counts = source.column(index), None
                is_literal = column.is_literal()
                zone = None if is_literal else column.find_zone()
                if index in categorical or column.kind == "level":
                    coded = Column(column.kind, *column.to_levels())
                    counts = _count_levels(coded, self._rows)
                    if index in categorical or any(isinstance(each, str) for each in counts):
                        column = coded
                self.opened[index] = column
                local[index] = Survey(column.kind, counts, source.order(index), is_literal, zone)
        shares = self._cluster.gather(local)
        for index in sorted(set().union(*shares)):
            self._surveys[index] = survey = _join([each[index] for each in shares if index in each])
            if len(survey.counts or ()) > MAX_LEVELS:
                raise ValueError(f"{source.describe(index)} has more than {MAX_LEVELS:,} levels.")

    def _takes_order(self, index: int, is_declared: bool) -> bool:
        """Use an order that may mean nothing only where the column is of little use without."""
        survey, settings = self._surveys[index], self._settings
        if survey.order is None:
            return False
        if index in settings.monotone:
            return True
        are_ids = survey.is_mostly_rare(2)  # of which an order would have to list them all
        if survey.order.is_meant and not is_declared:
            has_text = any(isinstance(level, str) for level in survey.order.values)
            return not (are_ids and has_text and len(survey.order.values) > MANY_GRADES)
        return survey.is_mostly_rare(settings.min_samples_category) and not are_ids

    def _read(self, index: int, is_categorical: bool) -> Kind | None:
        """Return the kind of number that a column's text should be read as, if any."""
        survey, settings = self._surveys[index], self._settings
        needs_numbers = (
            not is_categorical
            or index in settings.monotone
            or survey.is_mostly_rare(settings.min_samples_category)
        )
        if not needs_numbers and len(survey.counts or ()) <= MANY_VALUES:
            return None
        sample = survey.sample()
        if not needs_numbers and _are_whole(sample) and not survey.has_marker():
            return None
        if kind := text.plain_kind(sample):
            return kind
        if is_categorical and needs_numbers and (found := text.ambiguous_example(sample)):
            _warn_of_notation(self.source.describe(index), *found, self._cluster.warn)
            self._ambiguous.add(index)
        return None

    def _extend(self, known: Levels, new: Counts) -> Levels:
        """List new levels, most frequent first. Of many, leave those too rare to split unlisted."""
        min_count = self._settings.min_samples_category
        least = max(2, min_count) if len(known) + len(new) > LISTED_LEVELS else 0
        added = [level for level, count in new.items() if count >= least]
        added = sorted(added, key=new.__getitem__, reverse=True)[: MAX_BINS - 1 - len(known)]
        has_rare = len(added) < len(new) or min(new.values(), default=min_count) < min_count
        return replace(known, values=[*known.values, *added], has_other=known.has_other or has_rare)


def _hide_single_levels(counts: Counts) -> Levels:
    """List text that occurs once, such as an address, by its digest or not at all."""
    values = [level for level, count in counts.items() if count > 1]
    # The Good-Turing estimate of how many new rows will have one of the levels seen once.
    if 2 * countOf(counts.values(), 2) >= LEAST_RECURRENCE * sum(counts.values()):
        singles = [level for level, count in counts.items() if count == 1]
        values += sorted(
            (digest(each) if isinstance(each, str) else each for each in singles), key=str
        )
    return Levels(values, has_other=True, has_digests=True)


def _warn_of_notation(column: str, kind: Kind, example: str, warn: Warn) -> None:
    fix = {
        "number": "numbers, as with the decimal and thousands options of pandas.read_csv",
        "time": "dates or times, as with pandas.to_datetime and a format",
    }[kind]
    warn(
        f"{column} holds text such as {example!r}, which can be read in more than one way, and "
        f"most of its values are too rare to learn from as categories. Convert it to {fix}, or "
        "list it in categorical_features if it holds codes."
    )


def _are_whole(sample: list[Level]) -> bool:
    return 2 * sum(bool(text.WHOLE.fullmatch(str(each).strip())) for each in sample) > len(sample)


def _count_levels(column: Column, rows: Array | None) -> Counts:
    assert column.distinct is not None
    positions = column.values if rows is None else column.values[rows]
    counts = np.bincount(positions + np.intp(1))[1:].tolist()
    found: Counts = {}
    for level, count in zip(column.distinct, counts, strict=False):
        if count and level is not None:
            found[level] = found.get(level, 0) + count
    return found


def _join(shares: list[Survey]) -> Survey:
    """Merge what several processes have found. One with only missing values calls them numbers."""
    kind = max((each.kind for each in shares), key=["number", "duration", "time", "level"].index)
    counted = [each.counts for each in shares if each.counts is not None]
    orders = [each.order for each in shares if each.order]
    values = merge_orders([order.values for order in orders]) if orders else None
    order = None if values is None else orders[0]._replace(values=values)
    is_literal = all(each.is_literal for each in shares)
    zone = next(filter(None, (each.zone for each in shares)), None)
    return Survey(kind, _add_counts(counted) if counted else None, order, is_literal, zone)


def _add_counts(shares: list[Counts]) -> Counts:
    total: Mapping[Level, int] = shares[0]
    if len(shares) > 1:
        total = Counter()
        for counts in shares:
            total.update(counts)
    texts = sorted(level for level in total if isinstance(level, str))
    by_value = sorted(level for level in total if not isinstance(level, str)) + texts
    return {level: total[level] for level in by_value}


def _declared(source: Source, categorical_features: Any) -> set[int]:
    if categorical_features is None or isinstance(categorical_features, str):
        return set()
    keys = list(categorical_features)
    if keys and all(isinstance(key, bool | np.bool_) for key in keys):
        if len(keys) != source.n_columns:
            raise ValueError(
                f"categorical_features is a mask of {len(keys)} items, but X has "
                f"{source.n_columns} columns."
            )
        return set(np.flatnonzero(keys).tolist())
    return {find_column(source, key, "categorical_features") for key in keys}
