"""Changing the header of a file, as editors do when they cut or crop without encoding again."""

import struct

import av

TRACK = b"moov", b"trak"
_FIELDS = {b"meta": 4, b"stsd": 8, b"avc1": 78}  # bytes before the boxes inside


def box(kind, content):
    return struct.pack(">I4s", len(content) + 8, kind) + content


def edited(data, path, change, which=0):
    """The bytes with the content of one box changed. `which` counts the tracks."""
    if not path:
        return change(data)
    start, passed = 0, 0
    while True:
        size, kind = struct.unpack_from(">I4s", data, start)
        if kind == path[0] and (passed := passed + 1) > (which if kind == b"trak" else 0):
            inner = start + 8 + _FIELDS.get(kind, 0)
            content = data[start + 8 : inner] + edited(data[inner : start + size], path[1:], change, which)
            return data[:start] + box(kind, content) + data[start + size :]
        start += size


def edit(file, path, change, which=0):
    file.write_bytes(edited(file.read_bytes(), path, change, which))
    return file


def describe(file, boxes):
    """Add boxes to the description of the video track."""
    return edit(file, (*TRACK, b"mdia", b"minf", b"stbl", b"stsd", b"avc1"), lambda content: content + boxes)


def clap(width, height, x, y):
    """A crop to this size, with its centre this far from the picture's."""
    return box(b"clap", struct.pack(">8i", width, 1, height, 1, x, 1, y, 1))


def remux(source, target, earlier=0, **options):
    with av.open(source) as old, av.open(target, "w", options=options) as new:
        streams = [new.add_stream_from_template(stream, opaque=True) for stream in old.streams]
        for packet in (packet for packet in old.demux() if packet.size):
            if shift := round(earlier / packet.time_base):
                packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
            packet.stream = streams[packet.stream.index]
            new.mux(packet)
    return target
