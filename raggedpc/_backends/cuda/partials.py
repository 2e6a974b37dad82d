"""The size of the partial results that kernels/reduce_rows.cuh keeps for long rows."""

# Every input up to this size gets the same levels, and so the same launches.
_USUAL_ENTRIES = 2**30


def slots_by_span(entries: int, chunk: int) -> dict[int, int]:
    """For each level, the finest first: how many entries a partial covers, and how many slots."""
    slots, span = {}, chunk
    while span < max(entries, _USUAL_ENTRIES):
        slots[span] = 2 * (entries // span + 1)
        span *= chunk
    return slots
