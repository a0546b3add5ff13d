"""What each feature is made from: which recordings, and which settings."""

from collections.abc import Collection

from motionprint.pipeline.clip import Clip
from motionprint.pipeline.settings import ExtractSettings

ARRAYS = {
    "keypoints": ("keypoints", "keypoint_frames", "keypoint_tracks", "keypoints_3d"),
    "heatmaps": ("heatmaps",),
    "frames": ("frames",),
    "rgb_dynamic": ("rgb_dynamic",),
    "depth_dynamic": ("depth_dynamic",),
}
_DYNAMIC = ("views", "dynamic.frames", "dynamic.segments", "dynamic.method", "dynamic.size")
_SETTINGS = {
    "keypoints": ("pose.",),
    "heatmaps": ("views", "pose.", "heatmaps."),
    "frames": ("views", "frames."),
    "rgb_dynamic": (*_DYNAMIC, "dynamic.ratio"),
    "depth_dynamic": (*_DYNAMIC, "dynamic.depth_"),
}


def features_of(clip: Clip, settings: ExtractSettings) -> set[str]:
    """The wanted features that the clip's recordings allow."""
    possible = {"frames", "rgb_dynamic"} if clip.rgb else set()
    if clip.rgb or clip.skeleton:
        possible |= {"keypoints", "heatmaps"}
    if clip.depth:
        possible.add("depth_dynamic")
    return possible.intersection(settings.features)


def uses_pose_model(clip: Clip, settings: ExtractSettings) -> bool:
    from_sensor = clip.skeleton and settings.pose.source == "skeleton"
    return "keypoints" in settings.features and bool(clip.rgb) and not from_sensor


def unaffected_features(changed_settings: Collection[str]) -> list[str]:
    """The features that depend on none of these dotted `extract.` names."""
    changed = [name.removeprefix("extract.") for name in changed_settings]
    return [f for f, names in _SETTINGS.items() if not any(c.startswith(names) for c in changed)]
