"""Measures `predict` and prints docs/predicting.md's tables.

    python benchmarks/predicting.py SCRATCH STAGE RUN...

STAGE is start, folder, long or joined. Each RUN is a run or .onnx file trained on UTD-MHAD's five
classes with video, cross-subject. It needs MOTIONPRINT_TEST_DATA and the YOLO weights.
"""

import os
import subprocess
import sys
import time
from difflib import SequenceMatcher
from itertools import chain
from pathlib import Path

import clips
import numpy as np
from speed import COMMAND, call, listing, row, seconds, table

import motionprint
from motionprint.pipeline.pose.weights import find_weights

CLASSES = ("swipe left", "swipe right", "wave", "clap", "throw")
PEER = """import sys, ultralytics
list(ultralytics.YOLO(sys.argv[1]).predict(sys.argv[2], stream=True, verbose=False))"""


def start(scratch, runs):
    (video,) = clips.utd("a1_s2_t1")
    commands = {run.name: [*COMMAND, "predict", run, video] for run in runs}
    commands["ultralytics"] = [sys.executable, "-c", PEER, find_weights("yolo11n-pose").path, video]
    table("one clip, whole process", "best of 3")
    for name, command in commands.items():
        row(name, f"{seconds(call, *command, repeats=3):.1f} s")


def measured(*command):
    """Seconds, busy cores and peak memory of a command."""
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    taken = time.perf_counter() - started
    if status:
        raise subprocess.CalledProcessError(status, command)
    cores = (usage.ru_utime + usage.ru_stime) / taken
    return f"{taken:.1f} s", f"{cores:.1f}", f"{usage.ru_maxrss / 1000:.0f} MB"


def folder(scratch, runs):
    videos = clips.utd("a*_s[2468]_t*")
    table(f"{len(videos)} clips", "time", "cores busy", "peak memory")
    for run in runs:
        row(run.name, *measured(*COMMAND, "predict", run, listing(scratch, videos)))


def joined_video(scratch, subject, trial):
    """A subject's five actions in a shuffled order, as one video, and their labels."""
    order = np.random.default_rng([subject, trial]).permutation(len(CLASSES))
    parts = [clips.utd(f"a{action + 1}_s{subject}_t{trial}")[0] for action in order]
    frames = chain.from_iterable(map(clips.frames_of, parts))
    video = clips.write_h264(scratch / f"s{subject}_t{trial}.mp4", frames, (640, 480), rate=15)
    return video, [CLASSES[action] for action in order]


def long(scratch, runs):
    table("`--window`", "video", "time", "cores busy", "peak memory")
    for length in (30, 300):
        video = clips.looped(joined_video(scratch, 2, 1)[0], scratch / f"{length}.mp4", length)
        for run in runs:
            row(run.name, f"{length} s", *measured(*COMMAND, "predict", run, video, "--window"))


def joined(scratch, runs):
    videos = [joined_video(scratch, subject, trial) for subject in (2, 4, 6, 8) for trial in (1, 2)]
    table("joined clips", "videos exactly right", "actions found in order", "other spans")
    for run in runs:
        spans = motionprint.load(run).predict([video for video, _ in videos], window=True)
        exact = found = 0
        for video, actions in videos:
            labels = [span.label for span in spans if span.id == video.stem]
            matches = SequenceMatcher(None, labels, actions).get_matching_blocks()
            exact, found = exact + (labels == actions), found + sum(m.size for m in matches)
        actions = len(CLASSES) * len(videos)
        row(run.name, f"{exact} of {len(videos)}", f"{found} of {actions}", len(spans) - found)


if __name__ == "__main__":
    scratch, stage, *runs = sys.argv[1:]
    Path(scratch).mkdir(parents=True, exist_ok=True)
    stages = {each.__name__: each for each in (start, folder, long, joined)}
    stages[stage](Path(scratch), list(map(Path, runs)))
