"""Checksummed Zarr groups that appear whole or not at all. This needs no lock, even on NFS."""

import errno
import os
import shutil
import socket
import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec
import xxhash

from motionprint.pipeline.errors import DamageError
from motionprint.pipeline.store.format import STAGING

T = TypeVar("T")
METADATA = "zarr.json"
EMPTY_GROUP = b'{"zarr_format":3,"node_type":"group","attributes":{}}'
ABANDONED_AFTER = 6 * 3600  # Seconds. Writing a pack takes a few.
_HEAD = b'{"zarr_format":3,"node_type":"group","attributes":{"checksum":"%s","motionprint":'
_HEAD_LENGTH = len(_HEAD % (b"0" * 16))


def checksum(data: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def encode_record(record: object) -> bytes:
    """A group's `zarr.json` with `record` in its attributes."""
    return _wrap(msgspec.json.encode(record))


def read_record(group: Path, kind: type[T]) -> T:
    path = group / METADATA
    try:
        data = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        raise DamageError(f"{path} is missing") from None
    payload = data[_HEAD_LENGTH:-2]
    if data != _wrap(payload):
        raise DamageError(f"{path} does not match its checksum")
    return msgspec.json.decode(payload, type=kind)


def groups_in(folder: Path) -> list[str]:
    """Names of the groups in `folder`, sorted."""
    try:
        with os.scandir(folder) as entries:
            return sorted(e.name for e in entries if e.is_dir() and not e.name.startswith("."))
    except FileNotFoundError:
        return []


def unique_name() -> str:
    """A name that no other writer has, and that sorts by time."""
    return f"{time.time_ns():016x}-{uuid.uuid4().hex[:8]}"


def publish(
    store: Path, name: str, record: object, files: Mapping[str, Iterable[bytes]] | None = None
) -> None:
    """Create the group `name`, with `files` inside it. A group that exists is left as it is."""
    staged = _staging_path(store)
    staged.mkdir()
    try:
        contents = {**(files or {}), METADATA: [encode_record(record)]}
        subfolders = {(staged / file).parent for file in contents} - {staged}
        for folder in subfolders:
            folder.mkdir()
        for file, pieces in contents.items():
            _write_synced(staged / file, pieces)
        for folder in (*subfolders, staged):
            _sync_folder(folder)
        try:
            staged.rename(store / name)
        except OSError:
            if not (store / name / METADATA).exists():
                raise
        _sync_folder((store / name).parent)
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def replace_file(store: Path, path: Path, data: bytes) -> None:
    """Write a file whose content is the same for every writer."""
    staged = _staging_path(store)
    try:
        _write_synced(staged, [data])
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)
    _sync_folder(path.parent)


def retire(store: Path, path: Path) -> None:
    """Delete a group. It is moved first, so nobody sees or publishes half of it."""
    doomed = _staging_path(store)
    with suppress(FileNotFoundError):
        path.rename(doomed)
        shutil.rmtree(doomed) if doomed.is_dir() else doomed.unlink()


def clear_leftovers(store: Path) -> None:
    """Delete what dead writers left in staging. Another machine's writer is judged by age."""
    import psutil

    for path in list((store / STAGING).glob("*@*@*")):
        host, pid, _ = path.name.split("@")
        with suppress(FileNotFoundError):
            dead = host == _host() and not psutil.pid_exists(int(pid))
            if dead or time.time() - path.stat().st_mtime > ABANDONED_AFTER:
                retire(store, path)


def _wrap(payload: bytes) -> bytes:
    return _HEAD % checksum(payload).encode() + payload + b"}}"


@cache
def _host() -> str:
    # Containers can share a host name while their process numbers mean different things.
    namespace = Path("/proc/self/ns/pid")
    space = namespace.stat().st_ino if namespace.exists() else 0
    return checksum(f"{socket.gethostname()} {space}".encode())


def _staging_path(store: Path) -> Path:
    return store / STAGING / f"{_host()}@{os.getpid()}@{uuid.uuid4().hex}"


def _write_synced(path: Path, pieces: Iterable[bytes]) -> None:
    with path.open("xb") as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    if os.name == "nt":  # Windows cannot open a folder.
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems have nothing to sync.
            raise
    finally:
        os.close(descriptor)
