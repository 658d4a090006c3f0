"""What `encode` does, in ONNX operators, for a graph that takes the user's own values."""

import re
from typing import Any, NoReturn

import numpy as np

from hgbt.export.common import InputLayout
from hgbt.export.tracing import Traced, columns_of
from hgbt.model.features import gather
from hgbt.model.model import Model
from hgbt.table.columns import EXACT_INTEGERS
from hgbt.table.levels import Levels

# ONNX has no missing string. The last three are what onnxruntime makes of Python's missing values.
MISSING_STRINGS = "", "None", "nan", "<NA>"
DIGEST = re.compile("#[0-9a-f]{16}")  # as `table.levels.digest` writes one


class Tensors:
    """The tensors that hold the user's columns, side by side."""

    def __init__(self, tensors: list[tuple[Traced, int, bool]]) -> None:
        """Each comes with its width, and with whether it holds strings."""
        self.strings: dict[int, Traced] = {}
        parts, start = [], 0
        for tensor, width, is_text in tensors:
            if is_text:
                for place in range(width):
                    self.strings[start + place] = columns_of(tensor, np.array([place]))
                shape = tensor.apply("Shape", tensor)
                parts.append(tensor.apply("ConstantOfShape", shape, value=np.array([np.nan])))
            else:
                parts.append(tensor.cast(np.float64))
            start += width
        self.numbers = parts[0].apply("Concat", *parts, axis=1)  # NaN in place of strings


def add_encoding(tensors: Tensors, layout: InputLayout) -> Traced:
    """Return what `encode` does with `for_onnx=True`."""
    model, numbers = layout.model, tensors.numbers
    schema = model.features.schema
    if len(layout.given) > schema.n_columns:
        column = model.features.origins_of(layout.given[-1])[0]
        _refuse(model, column, "is read as text. Fit with text_features=False")
    needed = {*model.side.columns.values()} - {model.side.columns.get("qid")}
    needed.update(*map(model.features.origins_of, model.forest.used_columns.tolist()))
    for column in sorted((needed & tensors.strings.keys()) - schema.levels.keys()):
        _refuse(model, column, "is no categorical, so its input must be numbers, not strings")
    categoricals = [each for each in schema.levels.items() if each[0] in needed]
    codes = [_add_codes(tensors, model, *each) for each in [*categoricals, *layout.coded]]
    if not codes:
        return numbers
    places = np.arange(layout.n_read)
    coded_places = [*(column for column, _ in categoricals), *layout.coded.values()]
    places[coded_places] = schema.n_columns + np.arange(len(codes))
    return columns_of(numbers.apply("Concat", numbers, *codes, axis=1), places)


def _add_codes(tensors: Tensors, model: Model, column: int, levels: Levels) -> Traced:
    is_text = column in tensors.strings
    if levels.values and is_text not in levels.are_text:
        then = "numbers" if is_text else "strings"
        _refuse(model, column, f"had {then} as its levels, so its input must be {then}")
    codes = {key: code for key, code in levels.codes.items() if key is not None}
    codes = {key: code for key, code in codes.items() if isinstance(key, str) == is_text}
    if any(map(_is_inexpressible, codes)):
        _refuse(model, column, "holds ids that ONNX cannot match. Put an OrdinalEncoder in front")
    if is_text:
        codes = dict.fromkeys(MISSING_STRINGS, np.nan) | codes
        strings = tensors.strings[column]
        positions = strings.apply(
            "LabelEncoder",
            strings,
            domain="ai.onnx.ml",
            keys_strings=list(codes),
            values_int64s=list(range(len(codes))),
            default_int64=len(codes),
        )
        return strings.apply("Gather", [*codes.values(), levels.unlisted_code], positions)
    # The last item is for numbers past all keys.
    keys, values = np.array([*sorted(codes.items()), (np.inf, levels.unlisted_code)]).T
    numbers: Any = columns_of(tensors.numbers, np.array([column]))
    places = np.searchsorted(keys[:-1], numbers)
    found = np.where(gather(keys, places) == numbers, gather(values, places), levels.unlisted_code)
    return numbers.apply("Where", numbers == numbers, found, np.nan)


def _is_inexpressible(level: str | float) -> bool:
    """Tell whether it is listed only by its digest, or would merge with others in float64."""
    if isinstance(level, str):
        return bool(DIGEST.fullmatch(level))
    return isinstance(level, int) and abs(level) >= EXACT_INTEGERS


def _refuse(model: Model, column: int, reason: str) -> NoReturn:
    raise ValueError(f"Cannot convert to ONNX: column {model.features.name_of(column)!r} {reason}.")
