"""Items of structured arrays, declared as classes so that kernels can name their types.

In a kernel, `nodes[i]` refers to the item in place, and its fields are attributes.
"""

import inspect
from typing import Annotated

import numpy as np

Int8 = Annotated[int, np.int8]
Int16 = Annotated[int, np.int16]
Int32 = Annotated[int, np.int32]
UInt32 = Annotated[int, np.uint32]


class Record:
    """Annotations are the fields. An `int` or a `float` takes 64 bits."""

    @classmethod
    def dtype(cls) -> np.dtype:
        hints = inspect.get_annotations(cls).items()
        fields = [(name, getattr(hint, "__metadata__", [hint])[0]) for name, hint in hints]
        return np.dtype(fields, align=True)
