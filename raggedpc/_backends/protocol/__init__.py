"""What each primitive takes and returns.

Every back end has a module of the same name with the same functions. Arrays arrive validated,
C-contiguous, in native byte order and on one device, which is the current one. They may be
read-only or empty, and are never changed unless a function says so.
"""
