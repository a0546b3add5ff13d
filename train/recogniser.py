"""A finished run, applied to raw recordings."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from motionprint.pipeline.clip import Clip
from motionprint.pipeline.errors import ClipError
from motionprint.pipeline.extractor import Extractor
from motionprint.pipeline.sources.listing import read_clips
from motionprint.pipeline.tensors import ClipTensors
from motionprint.pipeline.terminal import progress
from motionprint.train.checkpoints import load_network
from motionprint.train.data.inputs import prepare, stack
from motionprint.train.machine import find_device
from motionprint.train.runs import Run, open_run
from motionprint.train.scores import Scores

Input = str | os.PathLike[str]


@dataclass(frozen=True)
class Prediction:
    id: str
    label: str | None = None  # None if the clip failed.
    score: float | None = None
    error: str | None = None


class Recogniser:
    def __init__(self, run: Run, device: str = "auto") -> None:
        self.run, self.classes = run, run.design.classes
        self.device = find_device(device)
        self.network = load_network(run, self.device)
        self.extractor = Extractor(
            run.design.extract, device, torch.get_num_threads(), run.record.pose_weights
        )

    def predict(self, inputs: Input | Iterable[Input]) -> list[Prediction]:
        """A label for each clip of the recordings, folders or manifests, in order."""
        sources = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        clips = [clip for source in sources for clip in read_clips(Path(source).expanduser())]
        predictions = []
        with progress("Predicting", len(clips)) as advance:
            for clip in clips:
                predictions.append(self._predict(clip))
                advance(1)
        return predictions

    def probabilities(self, clips: Sequence[ClipTensors]) -> np.ndarray:
        """float32 [clips, classes] for arrays that are stored or fresh."""
        design = self.run.design
        samples = [prepare(clip, design) for clip in clips]
        inputs = stack([sample.inputs for sample in samples])
        with torch.no_grad():
            heads = self.network(
                {s: torch.from_numpy(a).to(self.device) for s, a in inputs.items()}
            )
        scores = Scores(
            {head: logs.exp().cpu().numpy() for head, logs in heads.items()},
            stack([sample.presence for sample in samples]),
        )
        return scores.fused(design.model.score_fusion, self.run.record.stream_weights)

    def _predict(self, clip: Clip) -> Prediction:
        try:
            tensors = self.extractor.extract(clip)
        except ClipError as error:
            return Prediction(clip.id, error=str(error))
        if not self.run.design.streams_in(tensors):
            return Prediction(clip.id, error=f"{clip.files()}: {self.run.design.needs()}")
        scores = self.probabilities([tensors])[0]
        return Prediction(clip.id, self.classes[scores.argmax()], float(scores.max()))


def load(run: Input, device: str = "auto") -> Recogniser:
    return Recogniser(open_run(run), device)
