"""The named arrays of a NumPy, MATLAB or HDF5 file. Large ones stay on disk where they can."""

import io
import struct
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from motionprint.pipeline.errors import ClipError
from motionprint.pipeline.sources.files import suffix

ARRAY_SUFFIXES = frozenset({".npy", ".npz", ".mat", ".h5", ".hdf5", ".hdf"})
MAT_HEADER, MAT_COMPRESSED = 128, 15  # Its length, and an element's type.


def load_arrays(path: str) -> dict[str, Any]:
    """MATLAB's come with their axes reversed, as version 7.3 stores them: time is then first."""
    kind = suffix(path)
    if kind in (".npy", ".npz"):
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"": loaded}
        with loaded:
            return dict(loaded)
    if kind == ".mat":
        from scipy.io import matlab

        if matlab.matfile_version(path)[0] < 2:
            found = matlab.loadmat(_inflated(path))
            return {name: a.T for name, a in found.items() if isinstance(a, np.ndarray)}
    import h5py

    datasets = {}

    def collect(name: str, item: Any) -> None:
        # Visiting follows no links. External and virtual data sets would read other files.
        if isinstance(item, h5py.Dataset) and not item.external and not item.is_virtual:
            datasets[name] = item

    h5py.File(path, "r", locking=False).visititems(collect)
    return datasets


def _inflated(path: str) -> io.BytesIO:
    """A MATLAB 5 file with its variables unpacked. SciPy's zlib would take four times as long."""
    from isal import isal_zlib

    data = Path(path).read_bytes()
    if data[MAT_HEADER - 2 : MAT_HEADER] != b"IM":  # Older, or big-endian.
        return io.BytesIO(data)
    parts, position = [data[:MAT_HEADER]], MAT_HEADER
    while position < len(data):
        kind, length = struct.unpack_from("<II", data, position)
        element = data[position : position + 8 + length]
        parts.append(isal_zlib.decompress(element[8:]) if kind == MAT_COMPRESSED else element)
        position += 8 + length
    return io.BytesIO(b"".join(parts))


def choose_array(
    path: str, arrays: Mapping[str, Any], what: str, hint: str, fits: Callable[[Any], bool]
) -> Any:
    """The one numeric array that `fits`; of several, the one with `hint` in its name."""
    names = [name for name, array in arrays.items() if array.dtype.kind in "uif" and fits(array)]
    if len(names) > 1:
        names = [name for name in names if hint in name.lower()] or names
    if len(names) != 1:
        held = ", ".join(f"{name} {list(array.shape)}".strip() for name, array in arrays.items())
        raise ClipError(f"{path} must hold one array of {what}, but it holds {held or 'none'}.")
    return arrays[names[0]]
