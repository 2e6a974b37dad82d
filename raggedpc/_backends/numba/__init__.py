"""The default CPU back end: serial compiled kernels, spread over a thread pool."""

# Hooks before a fork run last to first. `runtime.compiling`'s must wait for a compilation before
# filelock's stops all threads from letting go of their locks, or neither would ever finish.
import filelock  # noqa: F401
