"""Whether a container ends before its own structure says it does. FFmpeg just stops there."""

import os
from pathlib import Path
from typing import BinaryIO

from av.video.stream import VideoStream

MATROSKA_SEGMENT = 0x18538067


def is_truncated(path: str, stream: VideoStream, last_dts: int | None) -> bool:
    """`last_dts` is that of the last packet that could be read."""
    container = stream.container.format.name.split(",")[0]
    with Path(path).open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if container == "mov":
            entries = stream.index_entries
            past_end = len(entries) > 0 and entries[-1].pos + entries[-1].size > size
            return past_end or _boxes_overrun(file, size)
        if container == "avi":
            # Either sign alone is found in whole files: a lost index, or a header that overcounts.
            return (last_dts or 0) + 1 < stream.frames and _riff_overruns(file, size)
        if container == "matroska":
            return _elements_overrun(file, size)
        if container == "mpegts":
            return all(size % packet for packet in (188, 192, 204))
        if container == "gif":
            file.seek(max(size - 4096, 0))
            return not file.read().rstrip(b"\0\r\n ").endswith(b";")
        if container == "asf":
            return _asf_size(file) > size
    return False


def header_is_truncated(path: str, container: str) -> bool:
    """For a file that shows no usable stream: MP4 often keeps its header at the end."""
    with Path(path).open("rb") as file:
        return container.startswith("mov") and _boxes_overrun(file, os.fstat(file.fileno()).st_size)


def _boxes_overrun(file: BinaryIO, size: int) -> bool:
    position, kind = 0, b""
    while position + 8 <= size:
        file.seek(position)
        header = file.read(16)
        length, kind = int.from_bytes(header[:4]), header[4:8]
        if length == 1:
            length = int.from_bytes(header[8:])
        if length < 8:  # 0 means "to the end of the file".
            return False
        position += length
    return position > size and kind in (b"mdat", b"moov", b"moof")  # Cameras append other data.


def _riff_overruns(file: BinaryIO, size: int) -> bool:
    position = 0
    while position + 8 <= size:
        file.seek(position)
        header = file.read(8)
        length = int.from_bytes(header[4:], "little")
        if header[:4] != b"RIFF":
            return False
        if length == 0xFFFFFFFF:  # Written to a pipe: neither size nor count was filled in.
            return False
        position += 8 + length + length % 2
    return position > size + 1


def _elements_overrun(file: BinaryIO, size: int) -> bool:
    """A browser's recording has no total size, so its elements are followed to the last."""
    position = 0
    while position < size:
        file.seek(position)
        header = file.read(12).ljust(12, b"\x80")
        id_bytes = 9 - header[0].bit_length()
        if id_bytes > 4:  # Padding, not an element.
            return False
        size_bytes = 9 - header[id_bytes].bit_length()
        unknown = (1 << 7 * size_bytes) - 1
        length = int.from_bytes(header[id_bytes : id_bytes + size_bytes]) & unknown
        position += id_bytes + size_bytes
        if length != unknown:
            position += length
            if int.from_bytes(header[:id_bytes]) == MATROSKA_SEGMENT:
                break
    return position > size


def _asf_size(file: BinaryIO) -> int:
    header = file.read(65536)
    properties = header.find(bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365"))
    if properties < 0 or header[properties + 88 : properties + 89] == b"\1":  # A broadcast.
        return 0
    return int.from_bytes(header[properties + 40 : properties + 48], "little")
