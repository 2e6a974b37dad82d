"""A k-d tree over a whole batch: its `ordering` of the points, the `tree`, and its `walk`."""
