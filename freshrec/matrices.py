"""A SciPy matrix as events."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array

from recsys.errors import FreshrecError
from recsys.records.entries import Events
from recsys.records.values import parse_rating

MAX_VIEWS = 100_000_000


def matrix_events(matrix: Any, values: str, time: int) -> Events:
    if values not in ("ratings", "counts"):
        raise FreshrecError(f"values must be 'ratings' or 'counts', not {values!r}")
    try:
        cells = coo_array(matrix, dtype=np.float64)
        if cells.ndim != 2:
            raise ValueError("it must be users × items")
        cells = cells.tocsr().tocoo()  # sums duplicates, as SciPy reads them
        parse_rating(float(np.abs(cells.data).max(initial=0)))
    except (TypeError, ValueError) as error:
        raise FreshrecError(f"cannot read the matrix: {error}") from None
    rows, columns, rated = cells.row, cells.col, values == "ratings"
    if not rated:
        if cells.data.min(initial=0) < 0 or np.ceil(cells.data).sum() > MAX_VIEWS:
            raise FreshrecError(f"counts must not be negative, nor add up to more than {MAX_VIEWS:,}")
        rows, columns = (np.repeat(each, np.ceil(cells.data).astype(np.int64)) for each in (rows, columns))
    names = np.arange(max(cells.shape)).astype(str).astype(object)
    return Events(
        names[rows].tolist(),
        names[columns].tolist(),
        ["rate" if rated else "view"] * len(rows),
        [time] * len(rows),
        unstated=list(range(len(rows))),
        ratings=dict(enumerate(cells.data.tolist())) if rated else {},
    )
