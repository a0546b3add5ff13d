"""A small transformer on joint coordinates, with a token for each moment."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from motionprint.train.models.blocks import Block, run_blocks
from motionprint.train.settings import KeypointModel

HEAD_WIDTH = 32
MEMORY = 2000  # The feature statistics average over about this many batches.
SMALLEST_SPREAD = 0.02  # Torso lengths. Keeps a joint that never moves from amplifying noise.
FURTHEST = 8.0  # Deviations. Tames a joint that the pose model threw far off.


class Standardiser(nn.Module):
    """Scales each feature by running statistics of its seen values. Unseen ones become 0.

    Unlike batch norm it ignores missing joints and people, and works on a batch of one clip.
    """

    moments: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("moments", torch.zeros(3, features))  # Count, sum, sum of squares.

    def forward(self, values: Tensor, seen: Tensor) -> Tensor:
        if self.training:
            terms = torch.stack([seen, seen * values, seen * values.square()])
            self.moments.lerp_(terms.flatten(1, -2).mean(1), 1 / MEMORY)
        count = self.moments[0].clamp(min=1e-12)
        mean = self.moments[1] / count
        variance = (self.moments[2] / count - mean.square()).clamp(min=0)
        scaled = (values - mean) * torch.rsqrt(variance + SMALLEST_SPREAD**2)
        return scaled.clamp(-FURTHEST, FURTHEST) * seen


class KeypointTransformer(nn.Module):
    def __init__(self, settings: KeypointModel, points: int, axes: int, classes: int) -> None:
        super().__init__()
        width = settings.width
        self.standardise = Standardiser(2 * points * axes)
        self.embed = nn.Conv1d(2 * points * axes, width, 3, padding=1, padding_mode="replicate")
        self.times = nn.Parameter(0.02 * torch.randn(settings.steps, width))
        self.blocks = nn.ModuleList(
            Block(width, width // HEAD_WIDTH, 2, settings.dropout) for _ in range(settings.depth)
        )
        self.norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(settings.dropout)
        self.head = nn.Linear(width, classes)

    def forward(self, poses: Tensor) -> Tensor:
        """float32 [N, people, steps, points, axes + 1] (the last is 1 where seen) to logits."""
        places, seen = poses[..., :-1], poses[..., -1:].expand_as(poses[..., :-1])
        speeds = functional.pad(places[:, :, 1:] - places[:, :, :-1], (0, 0, 0, 0, 1, 0))
        moving = functional.pad(seen[:, :, 1:] * seen[:, :, :-1], (0, 0, 0, 0, 1, 0))
        features = self.standardise(
            torch.cat([places, speeds], -1).flatten(3), torch.cat([seen, moving], -1).flatten(3)
        )
        people = self.embed(features.flatten(0, 1).transpose(1, 2)).transpose(1, 2)
        people = people.unflatten(0, (-1, poses.shape[1]))
        # A maximum over the people in view does not depend on their slots.
        in_view = seen.flatten(3).amax(-1, keepdim=True) > 0
        tokens = people.masked_fill(~in_view, -1e4).amax(1) * in_view.any(1)
        tokens = run_blocks(self.blocks, self.dropout(functional.gelu(tokens) + self.times))
        return self.head(self.dropout(self.norm(tokens).mean(1)))
