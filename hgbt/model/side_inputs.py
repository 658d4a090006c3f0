"""What comes with each row but is no feature: its offset and its query."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hgbt.jit.views import Array
from hgbt.model.link import DISTRIBUTIONS
from hgbt.table.checks import check_offset, offset_from
from hgbt.table.queries import encode_qid
from hgbt.table.sources import Source, naming


@dataclass(frozen=True)
class SideInputs:
    """Each is a column of X, or an argument, or absent."""

    columns: dict[str, int] = field(default_factory=dict)  # by role: "offset" or "qid"
    needs_offset: bool = False  # whether training had it as an argument
    needs_qid: bool = False

    @property
    def has_offset(self) -> bool:
        return self.needs_offset or "offset" in self.columns

    def find_offset(
        self, source: Source, offset: Any, n_outputs: int, name: str = "offset"
    ) -> Array | None:
        """Check the offset given, or find that of rows that came without."""
        if offset is None:
            if "offset" in self.columns:
                offset = offset_from(source, self.columns["offset"])
            elif self.needs_offset:
                raise ValueError(
                    f"The model was fitted with an offset, so it needs {name}= here too; pass "
                    f"{name}=0 to go without. With offset_column, the offset reaches scorers as a "
                    "column of X."
                )
            else:
                return None
        return check_offset(offset, source.n_rows, n_outputs, name)

    def find_queries(self, source: Source, advice: str) -> Array:
        """Return the queries of rows that came without `qid`."""
        if "qid" in self.columns:
            ids = read_ids(source, self.columns["qid"])
            return encode_qid(ids, source.n_rows, "qid_column")
        if self.needs_qid:
            raise ValueError(f"The model was fitted with qid, so {advice}")
        return np.zeros(source.n_rows, np.intp)


def for_mean_alone(offset: Array, family: str) -> Array:
    """One offset for a distribution moves its mean, and not its spread."""
    is_single = family in DISTRIBUTIONS and len(offset) == 1
    return np.vstack([offset, np.zeros_like(offset)]) if is_single else offset


def read_ids(source: Source, index: int) -> Array:
    with naming(source, index):
        column = source.column(index)
    if column.distinct is None:
        return column.values
    return np.fromiter([*column.distinct, None], object)[column.values]
