"""The matching with the most pairs and, among those, the least total cost, in a sparse graph.

Rows join one at a time along the cheapest augmenting path (Jonker and Volgenant). A search never
leaves its connected component and ends at the nearest free column, so the work stays local.

A search that finds no free column has visited rows that outnumber their columns. Every largest
matching pairs all those columns with some of those rows (Dulmage and Mendelsohn). They are set
aside, so that no later search visits them, and solved afterwards from the columns' side, where no
search can fail. No large stand-in cost for "unmatched" is needed, which would cost precision.
"""

import heapq

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ...core.jit import kernel
from ...core.metrics import Bools, Floats


def best_matching(costs: csr_array) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the rows and columns of the pairs. Stored zeros are edges, and stored inf is not."""
    if costs.shape[0] > costs.shape[1]:  # fewer searches fail from the smaller side
        columns, rows = best_matching(costs.T.tocsr())
        return rows, columns
    partner, set_aside = _solve(costs)
    surplus = np.flatnonzero(set_aside)
    if len(surplus):
        chosen, _ = _solve(costs[surplus].T.tocsr())
        partner[surplus] = -1
        partner[surplus[chosen[chosen >= 0]]] = np.flatnonzero(chosen >= 0)
    rows = np.flatnonzero(partner >= 0)
    return rows, partner[rows].astype(np.intp)


def _solve(costs: csr_array) -> tuple[NDArray[np.int32], Bools]:
    """Return each row's column or -1, and tell which rows were set aside."""
    graph = np.asarray(costs.indptr, np.int32), np.asarray(costs.indices, np.int32), costs.data
    partner, owner, paid = _take_nearest(*graph, costs.shape[1])
    waiting = np.flatnonzero((partner < 0) & (paid < np.inf))
    # Shuffled, the same way each time: in spatial order, rows would pile up along a front.
    waiting = waiting[np.argsort(waiting * 2654435761 % 2**32)]
    return partner, _augment(*graph, waiting, partner, owner, paid)


@kernel
def _take_nearest(
    starts: NDArray[np.int32], columns: NDArray[np.int32], costs: Floats, width: int
) -> tuple[NDArray[np.int32], NDArray[np.int32], Floats]:
    """Assign each row a cheapest column of its own, if one is free."""
    partner = np.full(len(starts) - 1, -1, np.int32)
    owner = np.full(width, -1, np.int32)
    paid = np.full(len(starts) - 1, np.inf)
    for row in range(len(partner)):
        best = -1
        for edge in range(starts[row], starts[row + 1]):
            taken = best >= 0 and owner[best] >= 0
            if costs[edge] < paid[row] or (taken and costs[edge] == paid[row]):
                best, paid[row] = columns[edge], costs[edge]
        if best >= 0 and owner[best] < 0:
            partner[row], owner[best] = best, row
    return partner, owner, paid


@kernel
def _augment(
    starts: NDArray[np.int32],
    columns: NDArray[np.int32],
    costs: Floats,
    sources: NDArray[np.intp],
    partner: NDArray[np.int32],
    owner: NDArray[np.int32],
    paid: Floats,
) -> Bools:
    """Add the source rows to a matching, in place, and tell which rows were set aside."""
    width = len(owner)
    # The duals: cost + price[column] - paid[row] is never negative, and is 0 for a pair.
    price = np.zeros(width)
    distance = np.full(width, np.inf)  # -inf once settled or set aside, which nothing improves
    came_from = np.empty(width, np.int32)
    touched = np.empty(width, np.int32)
    settled_at = np.empty(width)
    surplus = np.zeros(len(partner), np.bool_)
    queue = [(0.0, np.int64(0))]  # for numba to infer the type from

    for source in sources:
        queue.clear()
        count, sink, shortest = 0, -1, np.inf
        row, reached = source, 0.0
        while row >= 0:
            base = reached - paid[row]
            for edge in range(starts[row], starts[row + 1]):
                column = columns[edge]
                through = base + costs[edge] + price[column]
                if through < shortest and through < distance[column]:
                    came_from[column] = row
                    if owner[column] < 0:
                        sink, shortest = column, through
                        continue
                    if distance[column] == np.inf:
                        touched[count] = column
                        count += 1
                    distance[column] = through
                    heapq.heappush(queue, (through, np.int64(column)))
            row = -1
            while row < 0 and queue and queue[0][0] < shortest:
                reached, nearest = heapq.heappop(queue)
                if reached == distance[nearest]:
                    row, settled_at[nearest], distance[nearest] = owner[nearest], reached, -np.inf

        if sink < 0:
            surplus[source] = True
            for column in touched[:count]:
                surplus[owner[column]] = True
            continue
        paid[source] += shortest
        for column in touched[:count]:
            if distance[column] == -np.inf:
                price[column] += shortest - settled_at[column]
                paid[owner[column]] += shortest - settled_at[column]
            distance[column] = np.inf
        while sink >= 0:
            row = came_from[sink]
            owner[sink] = row
            partner[row], sink = sink, partner[row]
    return surplus
