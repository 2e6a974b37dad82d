"""`RaggedArray` and the result classes."""
