"""Keypoints in NumPy, MATLAB and HDF5 files."""

from typing import Any

import numpy as np

from motionprint.pipeline.errors import ClipError, UsageError
from motionprint.pipeline.skeletons import (
    JHMDB_15,
    KINECT_20,
    MEDIAPIPE_33,
    SKELETONS,
    Skeleton,
    find_skeleton,
    skeleton_table,
)
from motionprint.pipeline.sources.arrays import choose_array, load_arrays
from motionprint.pipeline.sources.files import suffix
from motionprint.pipeline.sources.joints import SensorPoses, check_extent, identify, scored

XY, XY_SCORE = ("x", "y"), ("x", "y", "score")
XYZ, XYZ_SCORE = ("x", "y", "z"), ("x", "y", "z", "score")
HIGHEST_SCORE = 1.5  # A heatmap's peak can pass 1.
NORMALISED = 4  # Coordinates that stay below this are not pixels.


def read_arrays(path: str, setting: str) -> SensorPoses:
    """`setting` is extract.pose.skeleton, whose TOML file may also describe the array."""
    arrays = load_arrays(path)
    # MATLAB's axes arrive reversed.
    if "d_skel" in arrays:  # UTD-MHAD: [T, 3, joints].
        points = scored(np.asarray(arrays["d_skel"]).reshape(-1, 1, 3, 20).swapaxes(2, 3))
        return SensorPoses(skeleton=KINECT_20, points_3d=points)
    if "pos_img" in arrays:  # JHMDB: [T, joints, 2], with pixels counted from 1.
        points = scored(np.asarray(arrays["pos_img"]).reshape(-1, 1, 15, 2) - 1)
        return SensorPoses(skeleton=JHMDB_15, points_2d=points)

    name = (
        str(arrays["skeleton"][()])
        if "skeleton" in arrays and arrays["skeleton"].dtype.kind == "U"
        else ""
    )
    given = SKELETONS.get(name) or (find_skeleton(setting) if setting else None)
    layout = skeleton_table(setting) if setting and setting not in SKELETONS else {}
    if "keypoints_3d" in arrays:
        parts = [
            (
                arrays["keypoints_3d"],
                {**layout, "columns": XYZ_SCORE[: arrays["keypoints_3d"].shape[-1]]},
            )
        ]
        if "keypoints" in arrays:
            parts.append(
                (arrays["keypoints"], {"columns": XY_SCORE[: arrays["keypoints"].shape[-1]]})
            )
    else:
        array = choose_array(
            path,
            arrays,
            "[frames, joints, coordinates]",
            "keypoints",
            lambda a: a.ndim in (2, 3, 4),
        )
        parts = [(np.asarray(array).T if suffix(path) == ".mat" else array, layout)]
    found = [_points(path, array, given, described) for array, described in parts]
    if len({points.shape[:3] for _, points in found}) > 1:
        raise ClipError(f"{path} has keypoints and keypoints_3d of different shapes.")
    by_size = {points.shape[-1]: points for _, points in found}

    def number(key: str) -> float:
        return float(np.asarray(arrays[key]).item()) if key in arrays else 0.0

    return SensorPoses(
        skeleton=found[0][0],
        points_2d=by_size.get(3),
        points_3d=by_size.get(4),
        width=int(number("width")),
        height=int(number("height")),
        fps=number("fps"),
    )


def _points(
    path: str, array: Any, given: Skeleton | None, layout: dict[str, Any]
) -> tuple[Skeleton, np.ndarray]:
    shape = list(array.shape)
    if len(shape) == 2:  # A row for each frame, as MediaPipe's tutorials save them.
        joints = given.joints if given else MEDIAPIPE_33.joints if shape[1] % 33 == 0 else 17
        shape = [shape[0], joints, shape[1] // joints if shape[1] % joints == 0 else 0]
    if len(shape) == 3:
        shape.insert(1, 1)
    if len(shape) != 4 or shape[3] not in (2, 3, 4):
        raise ClipError(
            f"{path} has the shape {list(array.shape)}, but keypoints are [frames, joints, C] or "
            "[frames, people, joints, C], with C from 2 to 4."
        )
    check_extent(path, *shape[:3])
    values = np.asarray(array).reshape(shape)
    columns = tuple(layout.get("columns") or _guess_columns(path, values))
    if sorted(columns) not in map(sorted, (XY, XY_SCORE, XYZ, XYZ_SCORE)):
        raise UsageError(f"A skeleton's columns are x, y and perhaps z and score, not {columns}.")
    if len(columns) != shape[3]:
        raise ClipError(f"{path} has {shape[3]} values for each joint, not {', '.join(columns)}.")
    axes = [columns.index(axis) for axis in XYZ if axis in columns]
    skeleton = identify(path, shape[2], len(axes), given)
    points = scored(
        values[..., axes], values[..., columns.index("score")] if "score" in columns else 1.0
    )
    if len(axes) == 3:
        points = _y_up(points, layout.get("up", "-y" if skeleton == MEDIAPIPE_33 else "y"))
    return skeleton, points


def _guess_columns(path: str, values: np.ndarray) -> tuple[str, ...]:
    if values.shape[-1] != 3:
        return XY if values.shape[-1] == 2 else XYZ_SCORE
    known = values[np.isfinite(values).all(axis=-1) & values.any(axis=-1)]
    if not len(known):
        return XY_SCORE
    if not ((known[:, 2] >= 0) & (known[:, 2] <= HIGHEST_SCORE)).mean() > 0.99:
        return XY_SCORE if np.isin(known[:, 2], (0, 1, 2)).all() else XYZ  # COCO's visibility.
    if np.abs(known[:, :2]).max() > NORMALISED or np.median(known[:, 2]) >= 0.9:
        return XY_SCORE
    raise ClipError(
        f"{path} has a third column that could be z or a score. Set extract.pose.skeleton to a "
        'TOML file with columns = ["x", "y", "z"] or ["x", "y", "score"].'
    )


def _y_up(points: np.ndarray, up: str) -> np.ndarray:
    """Turn the body about the x axis, so that its left stays its left."""
    turns = {"y": ([1, 2], [1, 1]), "-y": ([1, 2], [-1, -1]), "z": ([2, 1], [1, -1])}
    if up not in turns:
        raise UsageError(f"A skeleton's up is y, -y or z, not {up!r}.")
    axes, signs = turns[up]
    points[..., 1:3] = points[..., axes] * signs + 0.0
    return points
