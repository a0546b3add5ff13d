"""Kinetics-400: CSV lists, and ten-second clips named `<YouTube id>_<start>_<end>.mp4`."""

import csv
import re
from pathlib import Path

from motionprint.pipeline.clip import Clip
from motionprint.pipeline.datasets.definitions import Definition, Found, Protocol
from motionprint.pipeline.datasets.tree import Tree, scan
from motionprint.pipeline.errors import MotionprintError
from motionprint.pipeline.sources.text import read_lines, split_name

LIST = r"(?:(?:kinetics|k)(?:[-_]?400)?[-_])?(train|val|validate|validation|test)\.csv"
CLIP = r"[\w-]{11}_\d{6}_\d{6}"


def find(root: Path, definition: Definition, protocol: Protocol) -> Found:
    tree = scan(root, CLIP)
    lists = tree.matching(LIST)
    if not lists and (clips := _from_folders(tree, protocol)):
        return Found(clips)
    videos = dict(tree.footage())
    found: dict[str, Clip] = {}
    for match, path in tree.require(LIST, "list such as train.csv or val.csv"):
        split = split_name(match[1])
        if split not in protocol.splits:
            continue
        for number, row in enumerate(csv.DictReader(read_lines(path)), 2):
            try:
                video, start, end = row["youtube_id"], row["time_start"], row["time_end"]
                name = f"{video}_{int(float(start)):06d}_{int(float(end)):06d}"
            except (KeyError, TypeError, ValueError):
                raise MotionprintError(
                    f"{path}, row {number}, needs youtube_id, time_start and time_end."
                ) from None
            rgb = videos.get(name) or videos.get(video)
            found.setdefault(
                name, Clip(id=name, rgb=rgb, label=row.get("label") or None, split=split)
            )
    return Found(list(found.values()))


def _from_folders(tree: Tree, protocol: Protocol) -> list[Clip]:
    """MMAction2's `videos_train/<class>/`, where a class's spaces became underscores."""
    clips = []
    for name, path in dict(tree.footage()).items():
        folder = Path(path).parent
        split = re.fullmatch(r"(?:\w+_)?(train|val|test)(?:_\d+)?", folder.parent.name)
        if split and split[1] in protocol.splits:
            clips.append(
                Clip(id=name, rgb=path, label=folder.name.replace("_", " "), split=split[1])
            )
    return clips
