"""A row of a manifest."""

import msgspec


class Clip(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One action to recognise, and where its recordings are. Paths are absolute."""

    id: str
    rgb: str | None = None
    depth: str | None = None
    skeleton: str | None = None
    boxes: str | None = None
    entry: str | None = None  # Which clip of a skeleton file that holds many.
    start: float | None = None  # Seconds from the first frame; the end is not included.
    end: float | None = None
    start_frame: int | None = None  # Counted from 0; the end is not included.
    end_frame: int | None = None
    label: str | None = None
    split: str | None = None  # "train", "val", "test", or the user's own word.
    group: str | None = None
    extra: dict[str, str] = {}  # The manifest's other columns.

    def files(self) -> str:
        """Its recordings, for a message that cannot say which one is at fault."""
        return ", ".join(path for path in (self.rgb, self.depth, self.skeleton) if path)
