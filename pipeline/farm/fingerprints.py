"""Whether a clip's sources are still those that were extracted."""

import os
import stat
from functools import lru_cache
from pathlib import Path

import xxhash

from motionprint.pipeline.clip import Clip
from motionprint.pipeline.pulse import beat
from motionprint.pipeline.sources.files import is_hidden

BLOCK = 16 << 10
BLOCKS = 64  # A longer file is sampled at this many places, its two ends among them.
FOLDER_BLOCKS = 2  # For each file of a folder of frames.


def stamp(clip: Clip) -> str:
    """From paths, sizes and times alone, so it costs no read."""
    files = [(path, path and _statuses(path)) for path in sources(clip)]
    return _hash_of(files, clip)


def digest(clip: Clip) -> str:
    """From sizes and content, so it survives a copy or a move."""
    contents = [path and _content(path, _statuses(path)) for path in sources(clip)]
    return _hash_of(contents, clip)


def sources(clip: Clip) -> tuple[str | None, ...]:
    return clip.rgb, clip.depth, clip.skeleton, clip.boxes


def _hash_of(files: object, clip: Clip) -> str:
    cut = clip.entry, clip.start, clip.end, clip.start_frame, clip.end_frame
    return xxhash.xxh3_64_hexdigest(ascii((files, cut)).encode())


def _statuses(path: str) -> tuple[tuple[str, int, int], ...]:
    """Name (empty for the file itself), size and time of each regular file at `path`."""
    try:
        found = [("", os.stat(path))]
        if stat.S_ISDIR(found[0][1].st_mode):
            with os.scandir(path) as entries:
                names = (e for e in entries if not is_hidden(e.name) and e.name != "Thumbs.db")
                found = [(entry.name, entry.stat()) for entry in names]
    except OSError:
        return ()  # Its reader will say what is wrong.
    regular = ((n, s.st_size, s.st_mtime_ns) for n, s in found if stat.S_ISREG(s.st_mode))
    return tuple(sorted(regular))


@lru_cache(maxsize=8)  # Many clips may come from one file.
def _content(path: str, statuses: tuple[tuple[str, int, int], ...]) -> str:
    content = xxhash.xxh3_64()
    for name, size, _ in statuses:
        beat()
        content.update(ascii((name, size)).encode())
        blocks = FOLDER_BLOCKS if name else BLOCKS
        try:
            with Path(path, name).open("rb", buffering=0) as file:
                if size <= blocks * BLOCK:
                    content.update(file.read())
                    continue
                for block in range(blocks):
                    file.seek(block * (size - BLOCK) // (blocks - 1))
                    content.update(file.read(BLOCK))
        except OSError:
            content.update(b"unreadable")
    return content.hexdigest()
