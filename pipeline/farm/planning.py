"""Which clips still need work, and in what order."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from motionprint.pipeline.clip import Clip
from motionprint.pipeline.errors import MotionprintError, UsageError
from motionprint.pipeline.farm import fingerprints
from motionprint.pipeline.farm.job import Order
from motionprint.pipeline.store.format import Listing
from motionprint.pipeline.store.ledger import Ledger
from motionprint.pipeline.terminal import counted

MOST_CUTS = 64  # Cuts of one video stay in one task, up to this many.


@dataclass(frozen=True)
class Plan:
    orders: list[Order]
    unchanged: list[str]  # Ids that are stored as they are now.
    changed: list[Clip]  # Stored, but from other content.
    digests: dict[str, str]  # By stamp, for stored clips whose files have moved but not changed.


def parse_shard(shard: str | tuple[int, int]) -> tuple[int, int]:
    try:
        index, count = map(int, shard.split("/") if isinstance(shard, str) else shard)
    except ValueError:
        index = count = 0
    if not 0 <= index < count:
        raise UsageError(f"--shard is {shard!r}, but it must be I/N with I from 0 to N-1, as 0/4.")
    return index, count


def share_of(clips: Sequence[Clip], index: int, count: int) -> list[Clip]:
    """Deal videos out in turn. It depends on nothing but the manifest, so all jobs agree."""
    turns: dict[str, int] = {}
    return [c for c in clips if turns.setdefault(c.rgb or c.id, len(turns)) % count == index]


def plan(clips: Sequence[Clip], ledger: Ledger, known_digests: Mapping[str, str]) -> Plan:
    stored = {c.id: ledger.copies[c.id].entry.source for c in clips if c.id in ledger.copies}
    stamps = ((clip, fingerprints.stamp(clip)) for clip in clips if clip.id in stored)
    touched = [(clip, stamp) for clip, stamp in stamps if stamp != stored[clip.id].stamp]

    def digests_of(run: list[tuple[Clip, str]]) -> list[str]:
        return [known_digests.get(stamp) or fingerprints.digest(clip) for clip, stamp in run]

    with ThreadPoolExecutor(8) as pool:  # On a file server the wait is for round trips.
        runs = pool.map(digests_of, (touched[i : i + 64] for i in range(0, len(touched), 64)))
        digests = [digest for run in runs for digest in run]
    moved = {}
    for (clip, stamp), digest in zip(touched, digests, strict=True):
        if digest == stored[clip.id].digest:
            moved[stamp] = digest
        else:
            del stored[clip.id]
    pending = [clip for clip in clips if clip.id not in stored]
    pending.sort(key=lambda c: (c.rgb or c.skeleton or "", c.start or 0, c.start_frame or 0))
    orders = [Order(clip, ledger.generation(clip.id) + 1) for clip in pending]
    return Plan(orders, list(stored), [c for c in pending if c.id in ledger.copies], moved)


def refuse_clashes(source: str, plan: Plan, listings: Sequence[Listing]) -> None:
    """Ids can repeat between sources, and one source's clip must not replace another's.

    A source that has some of another's very clips is a copy of it, and may correct the rest.
    """
    owners = {clip.id: (listing.source, clip) for listing in listings for clip in listing.clips}
    same_data = {source} | {owners[id][0] for id in plan.unchanged if id in owners}
    clashes = []
    for clip in plan.changed:
        owner, earlier = owners.get(clip.id, (source, clip))
        old, new = _main_file(earlier), _main_file(clip)
        if owner not in same_data and old != new and os.path.exists(old):
            clashes.append(f"\n  {clip.id}: {old} is stored, and {new} is another recording")
    if clashes:
        raise MotionprintError(
            f"The store already has {counted(len(clashes), 'clip')} by the same name:"
            f"{''.join(clashes[:10])}\nRename the files, give them other ids in a manifest, or use "
            "another store."
        )


def batches(orders: Sequence[Order], sizes: Iterator[int]) -> Iterator[list[Order]]:
    """Consecutive runs of about the next of `sizes`, so that one pass serves a video's cuts."""
    start = 0
    while start < len(orders):
        stop = min(start + next(sizes), len(orders))
        video = orders[stop - 1].clip.rgb
        for following in orders[stop : start + MOST_CUTS]:
            if not video or following.clip.rgb != video:
                break
            stop += 1
        yield list(orders[start:stop])
        start = stop


def _main_file(clip: Clip) -> str:
    return clip.rgb or clip.depth or clip.skeleton or ""
