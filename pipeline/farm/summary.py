"""What an extraction did, or would do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from motionprint.pipeline.clip import Clip
from motionprint.pipeline.farm.job import Job, Order
from motionprint.pipeline.store.ledger import Ledger
from motionprint.pipeline.store.reader import StoredClip
from motionprint.pipeline.terminal import counted, duration, file_size


@dataclass(frozen=True, kw_only=True, repr=False)
class Summary:
    store: Path
    extracted: int
    kept: int  # Were stored already.
    failed: dict[str, str]  # The cause, by clip id.
    empty: list[str]  # Stored, with nobody found.
    crowded: list[str]  # Stored, with more people than slots.
    seconds: float

    def __repr__(self) -> str:
        lines = [
            f"{self.store}: {counted(self.extracted, 'clip')} extracted, {self.kept:,} already "
            f"stored, {len(self.failed):,} failed, in {duration(self.seconds)}."
        ]
        if self.empty:
            lines.append(
                f"{counted(len(self.empty), 'clip')} with nobody found, such as {self.empty[0]}."
            )
        if self.crowded:
            lines.append(
                f"{counted(len(self.crowded), 'clip')} with more people than slots, such as "
                f"{self.crowded[0]}. The main ones are used; extract.pose.people sets how many."
            )
        return "\n".join(lines + [f"Failed {id}: {cause}" for id, cause in self.failed.items()])


@dataclass(frozen=True, kw_only=True, repr=False)
class Estimate:
    clips: int
    pending: int
    sampled: int
    workers: int
    seconds: float
    bytes: int

    def __repr__(self) -> str:
        return (
            f"{self.pending:,} of {counted(self.clips, 'clip')} to extract: about "
            f"{duration(self.seconds)} on {counted(self.workers, 'worker')} like this machine's, "
            f"and {file_size(self.bytes)} of disk, judging by {counted(self.sampled, 'clip')}. "
            "Nothing was written."
        )


def summarise(
    job: Job, clips: Sequence[Clip], orders: Sequence[Order], ledger: Ledger, seconds: float
) -> Summary:
    failed, empty, crowded = {}, [], []
    for clip in clips:
        if (copy := ledger.copies.get(clip.id)) is None:
            failed[clip.id] = ledger.problems[clip.id].error
            continue
        facts = StoredClip(job.store, copy, ledger.packs[copy.pack]).facts
        if facts.pose_source and not facts.people:
            empty.append(clip.id)
        elif facts.people > job.settings.pose.people:
            crowded.append(clip.id)
    return Summary(
        store=job.store,
        extracted=sum(order.clip.id not in failed for order in orders),
        kept=len(clips) - len(orders),
        failed=failed,
        empty=empty,
        crowded=crowded,
        seconds=seconds,
    )
