"""The fixed blend: a weighted sum of the sources' scores, each relative to its best candidate's."""

import numpy as np

from recsys.kernel import Array, kernel


@kernel
def blend(scores: Array, weights: Array, items: Array, own: Array) -> Array:
    """From (sources, queries, n) scores."""
    totals = np.zeros(items.shape, np.float32)
    for b in range(len(items)):
        for source in range(len(weights)):
            row = scores[source, b]
            best_new = best_own = np.float32(0)
            for k in range(len(row)):
                if own[b, k]:
                    best_own = max(best_own, row[k])
                elif items[b, k] >= 0:
                    best_new = max(best_new, row[k])
            best = best_new if best_new > 0 else best_own  # so own items do not reorder the others
            for k in range(len(row)):
                totals[b, k] += weights[source] * min(max(row[k] / best, 0), 1) if best > 0 else 0.0
    return totals
