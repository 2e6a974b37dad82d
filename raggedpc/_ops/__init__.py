"""One module per operation: validate once, choose the back end, wrap the result."""
