"""Checks every stored byte that a clip depends on, and records what is damaged."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from motionprint.pipeline.errors import DamageError
from motionprint.pipeline.store import records, shards
from motionprint.pipeline.store.format import FOLDERS, PROBLEMS, RECEIPTS, Problem
from motionprint.pipeline.store.reader import Store
from motionprint.pipeline.store.upkeep import is_sound, record_problems
from motionprint.pipeline.terminal import progress, say

READERS = 4  # Enough to keep a disk or a file server busy.


@dataclass(frozen=True)
class Verdict:
    sound: int
    damaged: dict[str, str]  # The cause, by clip.
    bad_records: list[Path]  # Bookkeeping that holds no clip's data.


def verify(store: Store) -> Verdict:
    by_pack: dict[str, list[str]] = {}
    for id in store.ids:
        by_pack.setdefault(store.ledger.copies[id].pack, []).append(id)
    found: dict[str, str] = {}
    with progress("Verifying", len(store)) as advance, ThreadPoolExecutor(READERS) as pool:
        results = pool.map(partial(_damage_in_pack, store), by_pack.values())
        for ids, damage in zip(by_pack.values(), results, strict=True):
            found |= damage
            advance(len(ids))
    bad_records = [
        group
        for folder in (RECEIPTS, PROBLEMS)
        for name in records.groups_in(store.path / folder)
        if not is_sound(group := store.path / folder / name)
    ]
    problems = [
        Problem(id, "damaged", store.ledger.generation(id), why) for id, why in found.items()
    ]
    try:
        record_problems(store.path, store.ledger, problems)
        for group in bad_records:
            records.retire(store.path, group)
    except OSError as error:
        say(f"The damage could not be recorded, so extract will not repair it yet: {error}")
    for folder in FOLDERS:
        file = store.path / folder / records.METADATA
        if not file.is_file() or file.read_bytes() != records.EMPTY_GROUP:
            bad_records.append(file)
    return Verdict(len(store) - len(found), store.damaged | found, bad_records)


def _damage_in_pack(store: Store, ids: list[str]) -> dict[str, str]:
    damage = {}
    checked = set()
    for id in ids:
        clip = store[id]
        try:
            for name, placement in clip.placements.items():
                if name not in checked:
                    shards.check_array(clip.pack / name, clip.layouts[name])
                    checked.add(name)
                for view in range(clip.views(name)):
                    shards.read_chunk(clip.pack / name, clip.layouts[name], placement, view)
        except DamageError as error:
            damage[id] = str(error)
    return damage
