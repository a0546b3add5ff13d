"""People's boxes from a MOT-style CSV: frame, person, x, y, width, height, and perhaps more."""

import re
from pathlib import Path

import numpy as np

from motionprint.pipeline.clip import Clip
from motionprint.pipeline.errors import ClipError
from motionprint.pipeline.sources.files import LastFile, reading
from motionprint.pipeline.sources.text import keyword, read_text

COLUMNS = (
    ("frame", "frame_id", "frame_index"),
    ("person", "id", "track", "track_id", "person_id"),
    ("x", "left", "bb_left"),
    ("y", "top", "bb_top"),
    ("width", "w", "bb_width"),
    ("height", "h", "bb_height"),
)


def read_boxes(clip: Clip) -> dict[int, np.ndarray]:
    """For each frame of the video file, from 0: float32 [n, 5] of person, x, y, width, height.

    The file's frames count from 1, as MOT's do, unless it mentions a frame 0.
    """
    assert clip.boxes
    with reading(clip.boxes, "boxes"):
        return _last_boxes(clip.boxes)


def _parse(path: str) -> dict[int, np.ndarray]:
    places = list(range(len(COLUMNS)))
    rows: list[list[float]] = []
    for number, line in enumerate(read_text(Path(path)).splitlines(), 1):
        delimiter = next((mark for mark in ";\t," if mark in line), None)
        cells = [cell.strip(' "') for cell in line.split(delimiter)]
        if not any(cells):
            continue
        if not rows and not re.match(r"[0-9]", cells[0]):
            words = [keyword(cell.lstrip("#")) for cell in cells]
            named = [next((words.index(w) for w in names if w in words), -1) for names in COLUMNS]
            if -1 not in named:
                places = named
            elif len(words) >= len(COLUMNS) and all(words):
                raise ClipError(f"{path} needs the columns {', '.join(c[0] for c in COLUMNS)}.")
            continue
        try:
            row = [float(cells[place].replace(",", ".")) for place in places]
        except (ValueError, IndexError):
            row = [np.nan]
        if not np.isfinite(row).all() or row[0] < 0 or row[0] % 1 or min(row[4:]) < 0:
            raise ClipError(f"{path}, line {number}, is not frame, person, x, y, width, height.")
        rows.append(row)
    if not rows:
        raise ClipError(f"{path} holds no boxes.")
    table = np.array(sorted(rows, key=lambda row: row[0]))
    frames = table[:, 0].astype(np.int64) - int(table[0, 0] > 0)
    visible = (table[:, 4:] > 0).all(axis=1)
    numbers, starts = np.unique(frames[visible], return_index=True)
    groups = np.split(table[visible, 1:].astype(np.float32), starts[1:])
    return dict(zip(numbers.tolist(), groups, strict=False))


_last_boxes = LastFile(_parse)
