"""Scores for single questions, and intervals for their means."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_matrix

from recsys.kernel import Array

SHOWN = 10
RESAMPLES = 1_000
_AT_ONCE = 50
_COVERAGE_RESAMPLES = 200
_TAILS = (2.5, 97.5)


def accuracy(right: Array, possible: Array) -> dict[str, Array]:
    """For each question, from which of its listed items are right and how many could be."""
    gains = 1 / np.log2(np.arange(SHOWN) + 2)
    shown = right[:, :SHOWN]
    return {
        "ndcg@10": shown @ gains[: shown.shape[1]] / gains.cumsum()[np.minimum(possible, SHOWN) - 1],
        "hr@10": shown.any(axis=1).astype(np.float64),
        "recall@20": right[:, :20].sum(axis=1) / possible,
    }


def ratio_intervals(sums: Array, counts: Array, users: Array, seed: int) -> Array:
    """95% intervals, (columns, 2), for Σ sums / Σ counts in each column of (questions, columns).

    One user's questions go right or wrong together, so whole users are resampled.
    """
    by_user = _by_user(users)
    sums, counts = by_user @ sums, by_user @ counts
    with np.errstate(invalid="ignore"):  # a resample may miss a small slice altogether
        ratios = np.vstack([drawn @ sums / (drawn @ counts) for drawn in _draws(len(sums), RESAMPLES, seed)])
    defined = (column[~np.isnan(column)] for column in ratios.T)
    return np.array([np.percentile(column, _TAILS) if len(column) else (0, 0) for column in defined])


def coverage(items: Array, catalogue: int, users: Array, seed: int) -> tuple[float, Array]:
    """The share of the catalogue that some list shows, and its interval.

    A resample lacks a third of the users and so covers less: only its spread is used.
    """
    questions, places = ((items >= 0) & (items < catalogue)).nonzero()
    listed = csr_matrix(
        (np.ones(len(places)), (questions, items[questions, places])), (len(items), catalogue)
    )
    seen = (_by_user(users) @ listed).T.tocsr()
    share = float((np.diff(seen.indptr) > 0).mean())
    draws = _draws(seen.shape[1], _COVERAGE_RESAMPLES, seed)
    shares = np.concatenate([(seen @ drawn.T > 0).mean(axis=0) for drawn in draws])
    return share, np.clip(share + np.percentile(shares - np.median(shares), _TAILS), 0, 1)


def _by_user(users: Array) -> csr_matrix:
    """Sums questions into users."""
    numbers = np.unique(users, return_inverse=True)[1]
    return csr_matrix((np.ones(len(users)), (numbers, np.arange(len(users)))))


def _draws(users: int, resamples: int, seed: int) -> Iterator[Array]:
    """How often each resample draws each user, a few resamples at a time."""
    rng = np.random.default_rng(seed)
    for _ in range(resamples // _AT_ONCE):
        drawn = [np.bincount(rng.integers(users, size=users), minlength=users) for _ in range(_AT_ONCE)]
        yield np.array(drawn, np.float64)
