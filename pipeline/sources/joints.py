"""What every skeleton reader returns, and the clean-up that they share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from motionprint.pipeline.errors import ClipError
from motionprint.pipeline.settings import MAX_PEOPLE
from motionprint.pipeline.skeletons import (
    COCO_17,
    KINECT_25,
    MEDIAPIPE_33,
    OPENPOSE_18,
    SKELETONS,
    Skeleton,
)

MAX_VALUES = 2**28  # Of one file's poses: a gigabyte.
FURTHEST = 1e7  # Kinects write values near the largest float for a joint that they cannot place.
# Joint counts that mean one skeleton in practice, for two and for three dimensions.
USUAL = {
    2: {17: COCO_17, 18: OPENPOSE_18, 33: MEDIAPIPE_33},
    3: {25: KINECT_25, 33: MEDIAPIPE_33},
}


@dataclass(frozen=True, kw_only=True)
class SensorPoses:
    """Every frame of a skeleton file. An absent joint is all zeros, its score included."""

    skeleton: Skeleton
    points_2d: np.ndarray | None = None  # float32 [T, people, joints, 3]: pixels, then score.
    points_3d: np.ndarray | None = None  # float32 [T, people, joints, 4]: y is up.
    width: int = 0  # The picture that `points_2d` lie in; 0 where unknown.
    height: int = 0
    fps: float = 0.0


def scored(coordinates: np.ndarray, scores: np.ndarray | float = 1.0) -> np.ndarray:
    """[..., C] as float32 [..., C + 1]. A joint that is NaN or exactly at the origin is absent."""
    points = np.empty((*coordinates.shape[:-1], coordinates.shape[-1] + 1), np.float32)
    with np.errstate(over="ignore"):
        points[..., :-1], points[..., -1] = coordinates, scores
    usable = (np.abs(points) < FURTHEST).all(axis=-1)
    points[~(usable & points[..., :-1].any(axis=-1) & (points[..., -1] > 0))] = 0
    return points


def identify(path: str, joints: int, dimensions: int, given: Skeleton | None) -> Skeleton:
    """The skeleton of an array that says only how many joints it has."""
    if given and given.joints != joints:
        raise ClipError(f"{path} has {joints} joints, but {given.name} has {given.joints}.")
    if skeleton := given or USUAL[dimensions].get(joints):
        return skeleton
    names = [name for name, known in SKELETONS.items() if known.joints == joints]
    raise ClipError(
        f"{path} has {joints} joints and does not say which. Set extract.pose.skeleton to "
        f"{' or '.join([*names, 'a TOML file that describes them'])}."
    )


def check_extent(path: str, frames: int, people: int, joints: int) -> None:
    if frames < 1:
        raise ClipError(f"{path} holds no frames.")
    if people > MAX_PEOPLE:
        raise ClipError(f"{path} has {people} people in a frame. The limit is {MAX_PEOPLE}.")
    if frames * max(people, 1) * joints * 4 > MAX_VALUES:
        raise ClipError(f"{path} spans {frames:,} frames, which is more than a gigabyte of poses.")


def in_slots(
    path: str,
    joints: int,
    count: int,
    frames: Sequence[int],
    poses: np.ndarray,
    identities: Sequence[int] | None = None,
) -> np.ndarray:
    """Loose `poses` [n, joints, 3], each in one of `frames`, as [count, people, joints, 3]."""
    from motionprint.pipeline.pose.tracking import assign_slots

    check_extent(path, count, 1, joints)
    numbers = np.asarray(frames, np.int64)
    crowd = np.bincount(numbers, minlength=count)
    check_extent(path, count, int(crowd.max()), joints)
    order, edges = np.argsort(numbers, kind="stable"), np.cumsum(crowd)[:-1]
    detections = np.split(poses.reshape(-1, joints, 3)[order], edges)
    people = None
    if identities is not None:
        people = [part.tolist() for part in np.split(np.asarray(identities)[order], edges)]
    # A slot is held while its person is hidden, so the largest crowd is not always room enough.
    seen = (poses[..., 2] > 0).any(axis=-1).sum()
    slots = max(int(crowd.max()), 1)
    while True:
        points, tracks = assign_slots(detections, slots, identities=people)
        if (tracks >= 0).sum() >= seen or slots == MAX_PEOPLE:
            return points[
                :, : max(1, int(np.flatnonzero((tracks >= 0).any(axis=0)).max(initial=0)) + 1)
            ]
        slots = min(2 * slots, MAX_PEOPLE)
