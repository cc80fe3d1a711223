# mypy: ignore-errors
"""A sorted list is a heap, and Monty's own sorting is quicker than sifting in Python."""

import bisect


def nlargest(n, iterable, key=None):
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


def nsmallest(n, iterable, key=None):
    return sorted(iterable, key=key)[: max(n, 0)]


def heapify(heap):
    heap.sort()


def heappush(heap, item):
    bisect.insort(heap, item)


def heappop(heap):
    return heap.pop(0)


def heappushpop(heap, item):
    heappush(heap, item)
    return heappop(heap)


def heapreplace(heap, item):
    least = heappop(heap)
    heappush(heap, item)
    return least
