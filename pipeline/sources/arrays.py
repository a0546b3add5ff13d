"""The named arrays of a NumPy, MATLAB or HDF5 file. Large ones stay on disk where they can."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from motionprint.pipeline.errors import ClipError
from motionprint.pipeline.sources.files import suffix

ARRAY_SUFFIXES = frozenset({".npy", ".npz", ".mat", ".h5", ".hdf5", ".hdf"})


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
            found = matlab.loadmat(path)
            return {name: a.T for name, a in found.items() if isinstance(a, np.ndarray)}
    import h5py

    datasets = {}

    def collect(name: str, item: Any) -> None:
        # Visiting follows no links. External and virtual data sets would read other files.
        if isinstance(item, h5py.Dataset) and not item.external and not item.is_virtual:
            datasets[name] = item

    h5py.File(path, "r", locking=False).visititems(collect)
    return datasets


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
