"""Keeps each round's trees, and turns them from bins and features into thresholds and columns."""

import numpy as np

from hgbt.binning.mapper import BinMapper
from hgbt.jit.views import Array
from hgbt.learners.cpu.linear_leaves import list_terms
from hgbt.learners.cpu.records import NODE, NONE, Trees
from hgbt.model.forest import LEVELS, NO_TERMS, THRESHOLD, Forest, Nodes

BATCH_NODES = 4096  # that are converted together; as they grow, nodes take thrice the room


class ForestBuilder:
    def __init__(
        self,
        trees: Trees,
        mapper: BinMapper,
        baseline: Array,
        weight_unit: float,
        terms: Array | None,
    ) -> None:
        """`terms` are those of linear leaves."""
        self._trees, self._mapper, self._weight_unit = trees, mapper, weight_unit
        self._baseline, self._terms = baseline, terms
        self._forests: list[Forest] = []
        # The newest trees, as bytes, which are far quicker to copy than records.
        self._sizes: list[int] = []
        arrays = [trees.nodes, trees.splits, trees.weights, trees.levels]
        arrays += [] if terms is None else [terms]
        self._sources = [array.reshape(-1).view(np.uint8).data for array in arrays]
        self._widths = [array[0, :1].nbytes for array in arrays]
        self._kept = [bytearray() for _ in arrays]

    def record(self) -> None:
        sizes = self._trees.n_nodes.tolist()
        self._sizes += sizes
        for output, size in enumerate(sizes):
            first = output * self._trees.nodes.shape[1]
            for kept, source, width in zip(self._kept, self._sources, self._widths, strict=True):
                kept += source[first * width : (first + size) * width]
        if len(self._kept[0]) >= BATCH_NODES * NODE.itemsize:
            self._forests.append(self._convert())
            self._sizes, self._kept = [], [bytearray() for _ in self._kept]

    def forest(self) -> Forest:
        return Forest.join([*self._forests, self._convert()])

    def _convert(self) -> Forest:
        trees, mapper = self._trees, self._mapper
        dtypes = trees.nodes.dtype, trees.splits.dtype, trees.weights.dtype, trees.levels.dtype
        grown, splits, weights, levels = map(np.frombuffer, self._kept, dtypes, strict=False)
        starts = np.append(0, np.cumsum(self._sizes, dtype=np.int64))
        inner = np.flatnonzero(grown["left"] != NONE)
        splits = splits[inner]
        features, last_bins = splits["feature"], splits["last_bin"]

        nodes = Nodes.leaves(grown["value"])
        nodes.kind[inner] = np.where(last_bins == NONE, LEVELS, THRESHOLD)
        nodes.left[inner], nodes.column[inner] = grown["left"][inner], mapper.columns[features]
        nodes.gain[inner], nodes.missing_left[inner] = splits["gain"], splits["missing_left"]
        thresholds = mapper.edges.values[mapper.edges.starts[features] + np.maximum(last_bins, 0)]
        nodes.threshold[inner] = np.where(last_bins == NONE, np.nan, thresholds)
        nodes.n_levels[inner] = splits["n_levels"]
        levels = levels.reshape(len(grown), trees.levels.shape[2])[inner].astype(np.int32)
        is_listed = np.arange(trees.levels.shape[2]) < splits["n_levels"][:, None]
        levels = np.sort(np.where(is_listed, levels, 2**31 - 1), axis=1)[is_listed]
        nodes.weight[:] = weights * self._weight_unit
        terms = NO_TERMS
        if self._terms is not None:
            by_node = np.frombuffer(self._kept[-1]).reshape(-1, *self._terms.shape[2:])
            terms = list_terms(by_node, mapper.columns)
        return Forest.layered(self._baseline, starts, nodes, levels, terms)
