"""A video file's packets: opened as a local file only, indexed once, and read from any place."""

from collections import deque
from collections.abc import Iterator
from itertools import chain, islice

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard, Disposition
from av.video.stream import VideoStream

from motionprint.pipeline.errors import ClipError
from motionprint.pipeline.pulse import beat
from motionprint.pipeline.sources.files import MAX_PIXELS, check_picture, suffix
from motionprint.pipeline.sources.truncation import header_is_truncated, is_truncated

# Only containers that hold their own pictures. Playlists would open other files and addresses.
CONTAINERS = (
    "asf,avi,dv,flv,gif,h264,hevc,ivf,m4v,matroska,mjpeg,mov,mpeg,mpegts,mpegvideo,mxf,nut,ogg,"
    "yuv4mpegpipe"
)
# Their headers say all that we need, so FFmpeg need not decode frames to learn about them.
SELF_DESCRIBING = frozenset({".m4v", ".mkv", ".mov", ".mp4", ".webm"})
KEPT_BYTES = 32 * 2**20  # A file this small is read only once.
FAR = 250  # Reading past fewer packets than this is as quick as seeking.
MISSING = np.iinfo(np.int64).min  # FFmpeg's own "no timestamp".
ROW = np.dtype([
    ("pts", "i8"), ("dts", "i8"), ("position", "i8"), ("size", "i8"), ("key", "?"), ("shown", "?")
])  # fmt: skip


class Packets:
    """Those of the first video stream."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._position = 0  # The number of the packet that the file would give next.
        self.reopen()
        self.container_name = self._container.format.name.split(",")[0]
        self.self_contained = True  # No later packet changes the decoder's set-up.
        self._kept: list[av.Packet] = []
        self.index = self._read_all()
        self.next = 0  # The number of the packet that `read` returns.

    def __del__(self) -> None:
        if hasattr(self, "_container"):
            self._container.close()  # It refers to itself, so it would wait for the collector.

    def read(self) -> av.Packet | None:
        beat()
        if self.next == len(self.index):
            return None
        self.next += 1
        if self._kept:
            return self._kept[self.next - 1]
        ahead = self.next - 1 - self._position
        if not 0 <= ahead < FAR:
            self._source, ahead = self._seek(self.next - 1), 0
        deque(islice(self._source, ahead), maxlen=0)
        self._position = self.next
        packet = next(self._source, None)
        if packet is None or packet.size != self.index["size"][self.next - 1]:
            raise ClipError(f"{self.path} changed while it was being read.")
        return packet

    def reopen(self) -> None:
        """Start again, with a decoder that remembers nothing."""
        self._open(probe=suffix(self.path) not in SELF_DESCRIBING)
        if not self._container.format.name.startswith(("mov", "matroska")) and not self._probed:
            self._open(probe=True)
        self._source, self._position = _demux(self._container, self.stream), 0

    def _open(self, probe: bool) -> None:
        rules = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}
        if not probe:
            rules["codec_whitelist"] = "none"
        limits = {"max_pixels": MAX_PIXELS, "threads": 1}
        try:
            self._container: InputContainer = av.open(
                f"file:{self.path}", "r", options=limits, container_options=rules
            )
        except PermissionError:
            raise
        except av.FFmpegError as error:
            raise ClipError(f"{self.path} is not a video, or is truncated or damaged.") from error
        self._probed = probe
        streams = self._container.streams
        videos = [s for s in streams.video if not s.disposition & Disposition.attached_pic]
        usable = videos and videos[0].codec_context is not None
        if not usable and header_is_truncated(self.path, self._container.format.name):
            raise ClipError(f"{self.path} is truncated: it ends inside its header.")
        if not videos:
            rest = ", only audio" if streams.audio else ""
            raise ClipError(f"{self.path} has no video stream{rest}.")
        self.stream: VideoStream = videos[0]
        for stream in streams:
            if stream.index != self.stream.index:
                stream.discard = Discard.all
        codec = self.stream.codec_context
        if codec is None:
            raise ClipError(f"{self.path} uses a video codec that FFmpeg cannot decode.")
        check_picture(self.path, codec.width, codec.height)

    def _read_all(self) -> np.ndarray:
        rows: list[tuple[int, int, int, int, bool, bool]] = []
        size, incomplete = 0, False
        for packet in self._source:
            key = packet.is_keyframe
            if (
                key
                and rows
                and (packet.has_sidedata("new_extradata") or packet.has_sidedata("palette"))
            ):
                self.self_contained = False
            rows.append((*_identity(packet), key, not packet.is_discard))
            incomplete |= packet.is_corrupt
            size += packet.size
            self._kept.append(packet)
            if size > KEPT_BYTES:
                self._kept.clear()
        self._position = len(rows)
        index = np.array(rows, ROW)
        if is_truncated(self.path, self.stream, rows[-1][1] if rows else None):
            raise ClipError(f"{self.path} is truncated: it ends after {len(rows)} frames.")
        if incomplete or self._lost_packets(index):
            raise ClipError(f"{self.path} is truncated or damaged: some frames are incomplete.")
        if not index["shown"].any():
            raise ClipError(f"{self.path} holds no frames.")
        return index

    def _lost_packets(self, index: np.ndarray) -> bool:
        """FFmpeg steps over what it cannot parse, but an AVI's own index says what was there."""
        if self.container_name != "avi":
            return False
        return sum(entry.size > 0 for entry in self.stream.index_entries) > len(index)

    def _seek(self, number: int) -> Iterator[av.Packet]:
        """Packets from this one on. A seek counts only if it leads to the very same packet."""
        pts, dts, position, size, *_ = self.index[number].item()
        if position != MISSING and max(pts, dts) != MISSING:
            try:
                self._container.seek(pts if dts == MISSING else dts, stream=self.stream)
                source = _demux(self._container, self.stream)
                for packet in source:
                    found_pts, _, found_position, found_size = _identity(packet)
                    if (found_pts, found_position, found_size) == (pts, position, size):
                        return chain([packet], source)
                    if found_position > position:
                        break
            except av.FFmpegError:
                pass
        self.reopen()
        return islice(self._source, number, None)


def _demux(container: InputContainer, stream: VideoStream) -> Iterator[av.Packet]:
    for packet in container.demux(stream):
        beat()
        if packet.size:
            yield packet


def _identity(packet: av.Packet) -> tuple[int, int, int, int]:
    pts, dts, position = packet.pts, packet.dts, packet.pos
    return (
        MISSING if pts is None else pts,
        MISSING if dts is None else dts,
        MISSING if position is None else position,
        packet.size,
    )
