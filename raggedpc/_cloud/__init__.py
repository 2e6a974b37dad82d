"""`RaggedPointCloud`: thin methods over the operations, one file per theme."""
