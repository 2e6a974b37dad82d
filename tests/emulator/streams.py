"""Devices, streams and events.

Work is done at once, but each stream keeps a vector clock of the work that it is ordered after.
Touching an array whose last write is not in that clock would be a race on a GPU, and raises here.
"""

import itertools
import os
import threading
import time
import weakref

from . import state
from .memory import NUM_DEVICES, free_bytes

_LEGACY_HANDLES = (0, 1)

_handles = itertools.count(0x1000, 0x10)
_streams = weakref.WeakValueDictionary()
_host_clock = {}


class StreamRaceError(RuntimeError):
    """An array is used on one stream while another may still be writing it."""


class CUDARuntimeError(RuntimeError):
    pass


class _Current(threading.local):
    def __init__(self):
        self.device = 0
        self.streams = {}
        self.outer_devices = []  # What each open `with device` restores.
        self.entered_streams = []  # (device, stream) of each open `with stream`.


_current = _Current()


def _merge(clock, other):
    for handle, tick in tuple(other.items()):
        if clock.get(handle, 0) < tick:
            clock[handle] = tick


def _initialize():
    if state.emulator.process is None:
        state.emulator.process = os.getpid()
    if state.emulator.process != os.getpid():  # CUDA does not survive a fork.
        raise CUDARuntimeError("cudaErrorInitializationError: initialization error")


def current_device():
    _initialize()
    return _current.device


def set_device(device):
    _initialize()
    if not 0 <= device < NUM_DEVICES:
        raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
    _current.device = device


def get_current_stream(device_id=-1):
    device = _current.device if device_id == -1 else device_id
    return _current.streams.get(device, Stream.null)


def stream_with_handle(handle):
    return Stream.null if handle in _LEGACY_HANDLES else _streams[handle]


def wait_on_host(clock, nbytes=0):
    _merge(_host_clock, clock)
    state.emulator.record_host_wait(nbytes)


class Device:
    compute_capability = "75"

    def __init__(self, device=None):
        self.id = _current.device if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __hash__(self):
        return self.id

    def __repr__(self):
        return f"<CUDA Device {self.id}>"

    def __enter__(self):
        outer = _current.device
        set_device(self.id)
        _current.outer_devices.append(outer)
        return self

    def __exit__(self, *error):
        set_device(_current.outer_devices.pop())

    def use(self):
        set_device(self.id)
        return self

    def synchronize(self):
        clock = dict(Stream.null.clock)
        for stream in tuple(_streams.values()):
            if stream.device_id == self.id:
                _merge(clock, stream.clock)
        wait_on_host(clock)

    @property
    def attributes(self):
        return {"MultiProcessorCount": 4, "WarpSize": 32, "MaxThreadsPerBlock": 1024}

    @property
    def mem_info(self):
        return free_bytes(self.id), state.emulator.memory_bytes


class Stream:
    null = None  # The legacy default stream, which orders itself with every blocking stream.

    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else next(_handles)
        self.device_id = -1 if null else _current.device
        self.is_non_blocking = non_blocking
        self.clock = Stream.null.clock if null and Stream.null else {}
        if not null:
            _streams[self.ptr] = self

    @staticmethod
    def from_external(stream):
        return stream_with_handle(stream.__cuda_stream__()[1])

    def __cuda_stream__(self):
        return 0, self.ptr

    def __eq__(self, other):
        return isinstance(other, Stream) and self.ptr == other.ptr

    def __hash__(self):
        return self.ptr

    def __enter__(self):
        self.use()
        _current.entered_streams.append((_current.device, self))
        return self

    def __exit__(self, *error):
        """As in CuPy, go back to the enclosing block's stream, and not to one set with `use`."""
        device, _ = _current.entered_streams.pop()
        enclosing = [stream for at, stream in _current.entered_streams if at == device]
        _current.streams[device] = enclosing[-1] if enclosing else Stream.null

    def use(self):
        if self.device_id not in (-1, _current.device):
            raise RuntimeError(f"This stream was not created on device {_current.device}")
        _current.streams[_current.device] = self
        return self

    def synchronize(self):
        wait_on_host(self.clock)

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        _merge(self.clock, event.clock)

    def enqueue(self, memories):
        """Order one piece of work on `memories`, and return the mark for those it writes."""
        self.clock[self.ptr] = tick = self.clock.get(self.ptr, 0) + 1
        if self.ptr and not self.is_non_blocking:
            _merge(self.clock, Stream.null.clock)
            _merge(Stream.null.clock, self.clock)
        for memory in memories:
            handle, written = memory.last_write
            if self.clock.get(handle, 0) < written and _host_clock.get(handle, 0) < written:
                raise StreamRaceError(
                    f"stream {self.ptr:#x} uses an array that stream {handle:#x} may still write"
                )
        return self.ptr, tick


Stream.null = Stream(null=True)


def external_stream(ptr, device_id=-1):
    return stream_with_handle(ptr)


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self.clock = {}

    def record(self, stream=None):
        self.clock = dict((stream or get_current_stream()).clock)
        self._seconds = time.perf_counter()

    def synchronize(self):
        wait_on_host(self.clock)


def get_elapsed_time(start_event, end_event):
    """The host's milliseconds, which say nothing about a GPU."""
    return 1e3 * (end_event._seconds - start_event._seconds)
