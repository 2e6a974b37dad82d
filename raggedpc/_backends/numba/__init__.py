"""The default CPU back end: serial compiled kernels, spread over a thread pool."""
