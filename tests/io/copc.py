"""Making a COPC file, with a page of the hierarchy for each node below the root."""

import io
import struct

import laspy
import lazrs
import numpy as np

SIDE, LEVELS = 1024, 4


def copc_bytes(size):
    """Random points on a grid of 1/8, so that some lie on the faces of nodes."""
    generator = np.random.default_rng(0)
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.scales, header.offsets = np.full(3, 0.125), np.zeros(3)
    record = laspy.PackedPointRecord.zeros(size, header.point_format)
    steps = generator.integers(0, [8 * SIDE, 8 * SIDE, SIDE], (size, 3))
    record["X"], record["Y"], record["Z"] = steps.T
    record["gps_time"] = generator.random(size)
    header.update(record)
    levels = generator.choice(LEVELS, size, p=np.array([1, 4, 16, 64]) / 85)[:, None]
    cells = np.hstack([levels, (steps << levels) // (8 * SIDE)])
    keys, nodes = np.unique(cells, axis=0, return_inverse=True)

    layout = lazrs.LazVlr.new_for_compression(6, 0, True)
    header.vlrs.append(laspy.VLR("copc", 1, "", bytes(160)))
    header.vlrs.append(laspy.VLR("laszip encoded", 22204, "", layout.record_data()))
    header.are_points_compressed = True
    stream = io.BytesIO()
    header.write_to(stream)
    compressor = lazrs.LasZipCompressor(stream, layout)
    compressor.compress_chunks([record.array[nodes == at].view("u1") for at in range(len(keys))])
    compressor.done()
    header.start_of_first_evlr, header.number_of_evlrs = stream.seek(0, io.SEEK_END), 1
    stream.seek(header.offset_to_point_data)
    table = lazrs.read_chunk_table(stream, layout)

    pages, offset = {}, header.offset_to_point_data + 8
    for (level, *cell), (count, length) in zip(keys.tolist(), table, strict=False):
        top = (1, *(at >> level - 1 for at in cell)) if level else None
        entry = struct.pack("<4iQii", level, *cell, offset, length, count)
        pages[top], offset = pages.get(top, b"") + entry, offset + length
    root, below, start = pages.pop(None), b"", header.start_of_first_evlr + 60
    for top, page in pages.items():
        root += struct.pack("<4iQii", *top, start + len(below), len(page), -1)
        below += page
    stream.seek(header.start_of_first_evlr)
    stream.write(struct.pack("<2x16sHQ32x", b"copc", 1000, len(below + root)) + below + root)
    info = struct.pack("<5dQQ", *[SIDE / 2] * 4, 1, start + len(below), len(root))
    header.vlrs[0].record_data = info.ljust(160, b"\0")
    stream.seek(0)
    header.write_to(stream)
    return stream.getvalue()
