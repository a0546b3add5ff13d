"""The transformer block that every stream shares."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

HEAD_WIDTH = 64


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)

    def forward(self, tokens: Tensor, visible: Tensor | None, outputs: int | None = None) -> Tensor:
        query, key, value = (
            self.qkv(tokens).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind(0)
        )
        mask = None if visible is None else visible[:, None, None, :]
        mixed = functional.scaled_dot_product_attention(
            query[:, :, :outputs], key, value, attn_mask=mask
        )
        return self.proj(mixed.transpose(1, 2).flatten(2))


class Mlp(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(width, hidden)
        self.fc2 = nn.Linear(hidden, width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.fc2(functional.gelu(self.fc1(tokens)))


class Block(nn.Module):
    """A pre-norm block. Its weights have the names of timm's ViT, so that they load as they are."""

    def __init__(self, width: int, heads: int, ratio: int = 4, drop_path: float = 0.0) -> None:
        super().__init__()
        self.drop_path = drop_path
        self.norm1 = nn.LayerNorm(width, eps=1e-6)
        self.attn = Attention(width, heads)
        self.norm2 = nn.LayerNorm(width, eps=1e-6)
        self.mlp = Mlp(width, ratio * width)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=0.02)
                nn.init.zeros_(layer.bias)

    def forward(self, tokens: Tensor, visible: Tensor | None = None) -> Tensor:
        """`tokens` [N, L, width] attend to those that are true in `visible` [N, L]."""
        tokens = tokens + self._drop(self.attn(self.norm1(tokens), visible))
        return tokens + self._drop(self.mlp(self.norm2(tokens)))

    def first_token(self, tokens: Tensor, visible: Tensor | None) -> Tensor:
        """`forward(...)[:, :1]` for a quarter of the work: all that a last block is needed for."""
        first = tokens[:, :1] + self._drop(self.attn(self.norm1(tokens), visible, 1))
        return first + self._drop(self.mlp(self.norm2(first)))

    def _drop(self, branch: Tensor) -> Tensor:
        if not (self.training and self.drop_path):
            return branch
        return branch * functional.dropout(branch.new_ones(len(branch), 1, 1), self.drop_path)


def run_blocks(
    blocks: Iterable[nn.Module],
    tokens: Tensor,
    visible: Tensor | None = None,
    recompute: bool = False,
) -> Tensor:
    """With `recompute`, each block's activations are made again for the backward pass."""
    for block in blocks:
        if recompute and torch.is_grad_enabled():
            tokens = checkpoint(block, tokens, visible, use_reentrant=False)
        else:
            tokens = block(tokens, visible)
    return tokens
