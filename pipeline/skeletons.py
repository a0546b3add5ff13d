"""Which joints a pose has, how they connect, and which are left and right."""

from dataclasses import dataclass
from itertools import pairwise


@dataclass(frozen=True, kw_only=True)
class Skeleton:
    name: str
    joints: int
    limbs: tuple[tuple[int, int], ...]
    left: tuple[int, ...] = ()  # left[i] mirrors right[i]; every other joint is central.
    right: tuple[int, ...] = ()
    hips: tuple[int, ...] = ()  # The torso runs from the mean of these ...
    shoulders: tuple[int, ...] = ()  # ... to the mean of these. Empty where unknown.

    @property
    def mirror(self) -> list[int]:
        """For each joint, the joint that it becomes in a mirror."""
        twins = dict(zip(self.left + self.right, self.right + self.left, strict=True))
        return [twins.get(joint, joint) for joint in range(self.joints)]


def chains(*paths: tuple[int, ...]) -> tuple[tuple[int, int], ...]:
    """The limbs between consecutive joints of each path."""
    return tuple(limb for path in paths for limb in pairwise(path))


COCO_17 = Skeleton(
    name="coco17",
    joints=17,
    # PoseC3D's order, so that per-limb channels mean the same.
    limbs=chains(
        (0, 1), (0, 2), (1, 3), (2, 4), (0, 5, 7, 9), (0, 6, 8, 10),
        (5, 11, 13, 15), (6, 12, 14, 16), (11, 12),
    ),
    left=(1, 3, 5, 7, 9, 11, 13, 15),
    right=(2, 4, 6, 8, 10, 12, 14, 16),
    hips=(11, 12),
    shoulders=(5, 6),
)  # fmt: skip

KINECT_20 = Skeleton(
    name="kinect20",  # In UTD-MHAD's joint order.
    joints=20,
    limbs=chains(
        (0, 1, 2, 3), (1, 4, 5, 6, 7), (1, 8, 9, 10, 11), (3, 12, 13, 14, 15), (3, 16, 17, 18, 19)
    ),
    left=(4, 5, 6, 7, 12, 13, 14, 15),
    right=(8, 9, 10, 11, 16, 17, 18, 19),
    hips=(12, 16),
    shoulders=(4, 8),
)

KINECT_25 = Skeleton(
    name="kinect25",
    joints=25,
    limbs=chains(
        (0, 1, 20, 2, 3), (20, 4, 5, 6, 7, 21), (7, 22), (20, 8, 9, 10, 11, 23), (11, 24),
        (0, 12, 13, 14, 15), (0, 16, 17, 18, 19),
    ),
    left=(4, 5, 6, 7, 12, 13, 14, 15, 21, 22),
    right=(8, 9, 10, 11, 16, 17, 18, 19, 23, 24),
    hips=(12, 16),
    shoulders=(4, 8),
)  # fmt: skip

SKELETONS = {skeleton.name: skeleton for skeleton in (COCO_17, KINECT_20, KINECT_25)}
