"""A k-d tree of a batch: its `cuts` and `ordering`, the `tree`, its `walk`, and two collectors."""
