"""The nearest points in a k-d tree, for kNN and for the neighbourhoods of normals."""
