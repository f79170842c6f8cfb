"""Pareto fronts of losses, with one row a trial and one column an objective."""

import numpy as np


def front(losses: np.ndarray) -> np.ndarray:
    """The rows that no other beats in one objective and matches in all, by the first objective."""
    rest, kept = np.lexsort(losses.T[::-1]), []
    while len(rest):
        first, rest = rest[0], rest[1:]
        kept.append(first)
        others = losses[rest]
        rest = rest[(others < losses[first]).any(axis=1) | (others == losses[first]).all(axis=1)]
    return np.array(kept, dtype=int)


def order(losses: np.ndarray, count: int) -> np.ndarray:
    """The rows front by front, the least crowded first. Past the first `count` they may be unsorted.

    Deb et al., IEEE Transactions on Evolutionary Computation 6, 2002 (NSGA-II).
    """
    rest, ranked = np.arange(len(losses)), []
    while len(rest) and len(ranked) < count:
        layer = rest[front(losses[rest])]
        ranked += layer[np.argsort(-_crowding_distance(losses[layer]), kind="stable")].tolist()
        rest = np.setdiff1d(rest, layer)
    return np.array(ranked + rest.tolist(), dtype=int)


def _crowding_distance(losses: np.ndarray) -> np.ndarray:
    distance = np.zeros(len(losses))
    # Halved, so that the distance between two extreme losses is still a number.
    for column in losses.T / 2:
        rows = column.argsort()
        distance[rows[1:-1]] += (column[rows[2:]] - column[rows[:-2]]) / (np.ptp(column) or 1)
        distance[rows[[0, -1]]] = np.inf
    return distance


def open_boxes(losses: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper corners of disjoint boxes that fill what no row dominates below `reference`."""
    lower, upper = np.full((1, len(reference)), -np.inf), np.array([reference], dtype=float)
    for point in losses[front(losses)]:
        hit = (point < upper).all(axis=1)
        low, high, pieces = lower[hit], upper[hit], [(lower[~hit], upper[~hit])]
        # Each objective in turn cuts off the part that lies below the point. What is left is dominated.
        for axis, value in enumerate(point):
            below = low[:, axis] < value
            top = high[below]
            top[:, axis] = value
            pieces.append((low[below], top))
            low[below, axis] = value
        lower, upper = map(np.vstack, zip(*pieces, strict=True))
    return lower, upper
