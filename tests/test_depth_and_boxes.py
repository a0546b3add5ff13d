import cv2
import h5py
import numpy as np
import pytest
import scipy.io
from footage import moving_frames, write_video

from motionprint.pipeline.clip import Clip
from motionprint.pipeline.errors import ClipError
from motionprint.pipeline.sources.boxes import read_boxes
from motionprint.pipeline.sources.depth import open_depth

DEPTH = np.random.default_rng(0).integers(0, 9000, (12, 18, 22)).astype(np.uint16)


def as_png(path):
    path.mkdir()
    for number, frame in enumerate(DEPTH, 1):
        cv2.imwrite(path / f"MDepth-{number}.png", frame)


def as_hdf5(path):
    with h5py.File(path, "w") as file:
        file["camera/depth"], file["camera/infrared"], file["time"] = (
            DEPTH,
            DEPTH + 1,
            np.arange(12),
        )


def as_matlab_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["d_depth"] = DEPTH.transpose(1, 2, 0).T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


WRITERS = {
    "png": as_png,
    "a.h5": as_hdf5,
    "new.mat": as_matlab_73,
    "old.mat": lambda path: scipy.io.savemat(path, {"d_depth": DEPTH.transpose(1, 2, 0)}),
    "packed.mat": lambda path: scipy.io.savemat(
        path, {"name": "odd", "d": DEPTH.transpose(1, 2, 0), "rate": 30}, do_compression=True
    ),
    "a.npy": lambda path: np.save(path, DEPTH),
    "channel.npy": lambda path: np.save(path, DEPTH[..., None].astype(np.int32)),
    "metres.npz": lambda path: np.savez(path, DEPTH / 1000),
    "a.mkv": lambda path: write_video(path, DEPTH, "ffv1", "gray16le", given="gray16le"),
}


def frames_of(path, **fields):
    depth = open_depth(Clip(id="clip", depth=str(path), **fields))
    frames = list(depth.frames(range(depth.frame_count)))
    assert all(f.shape == (depth.height, depth.width) and f.flags.c_contiguous for f in frames)
    assert frames[0].dtype in (np.uint16, np.float32)
    return frames


@pytest.mark.parametrize("name", WRITERS)
def test_every_form_keeps_its_millimetres(tmp_path, name):
    WRITERS[name](tmp_path / name)
    np.testing.assert_allclose(
        frames_of(tmp_path / name, start_frame=3, end_frame=11), DEPTH[3:11], atol=0.01
    )


@pytest.mark.parametrize("name", [name for name in WRITERS if "." in name])
def test_a_truncated_file_fails(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ClipError, match=name):
        frames_of(path)


def test_bad_readings_are_zero(tmp_path):
    np.save(tmp_path / "a.npy", [[[np.nan, np.inf], [-1, 1500.5]]])
    np.testing.assert_array_equal(frames_of(tmp_path / "a.npy"), [[[0, 0], [0, 1500.5]]])


def test_eight_bit_video_keeps_black_as_no_reading(tmp_path):
    greys = [np.full((16, 16, 3), level, np.uint8) for level in (0, 100, 255)]
    path = write_video(tmp_path / "a.avi", greys, "ffv1")
    np.testing.assert_allclose(
        [int(frame[8, 8]) for frame in frames_of(path)], [0, 100, 255], rtol=0.015
    )


def test_a_cut_takes_the_same_share_as_of_the_video(tmp_path):
    np.save(tmp_path / "a.npy", DEPTH)
    rgb = str(write_video(tmp_path / "a.mp4", moving_frames(6), fps=2))
    for cut in ({"start_frame": 2, "end_frame": 5}, {"start": 1, "end": 2.5}):
        np.testing.assert_array_equal(frames_of(tmp_path / "a.npy", rgb=rgb, **cut), DEPTH[4:10])
    with pytest.raises(ClipError, match="no frame rate"):
        frames_of(tmp_path / "a.npy", start=1)


def test_real_depth(real_data):
    path = real_data / "utd-mhad" / "Depth" / "a1_s1_t1_depth.mat"
    np.testing.assert_array_equal(np.dstack(frames_of(path)), scipy.io.loadmat(path)["d_depth"])


@pytest.mark.parametrize(
    "text",
    [
        "3,7,1,2,3,4.5,1,-1,-1,-1\n1,7,10,20,30,40,1,-1,-1,-1\n1,8,5,6,7,8,1,-1,-1,-1\n",
        "\ufeffPerson;Frame;X;Y;Width;Height\r\n7;0;10;20;30;40\r\n8;0;5;6;7;8\r\n\r\n7;2;1;2;3;4,5",
        "1 7 10 20 30 40\n1 8 5 6 7 8\n2 8 0 0 0 0\n3 7 1 2 3 4.5",
    ],
)
def test_boxes_count_from_one_unless_there_is_a_frame_zero(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, "utf-8")
    boxes = read_boxes(Clip(id="clip", boxes=str(tmp_path / "a.csv")))
    expected = {0: [[7, 10, 20, 30, 40], [8, 5, 6, 7, 8]], 2: [[7, 1, 2, 3, 4.5]]}
    assert {frame: rows.tolist() for frame, rows in boxes.items()} == expected


def test_a_bad_box_names_its_line(tmp_path):
    (tmp_path / "a.csv").write_text("1,1,1,1,1,1\n2,1,1,1\n")
    with pytest.raises(ClipError, match="line 2"):
        read_boxes(Clip(id="clip", boxes=str(tmp_path / "a.csv")))
