"""A k-d tree over a whole batch: its `ordering`, the `tree`, its `walk`, and two collectors."""
