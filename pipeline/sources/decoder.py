"""Exact access to a video file's frames by number, decoding as little as possible.

One pass over the packets gives each frame's number and time. Every packet then goes to the
decoder stamped with its place in the file, and every frame comes out with that stamp, so a frame
that goes missing is an error and cannot shift the others.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard, Disposition
from av.video.stream import VideoStream

from motionprint.pipeline.errors import ClipError
from motionprint.pipeline.pulse import beat
from motionprint.pipeline.sources.files import MAX_PIXELS, check_picture, reading
from motionprint.pipeline.sources.truncation import is_truncated

# Only containers that hold their own pictures. Playlists would open other files and addresses.
CONTAINERS = (
    "asf,avi,dv,flv,gif,h264,hevc,ivf,m4v,matroska,mjpeg,mov,mpeg,mpegts,mpegvideo,mxf,nut,ogg,"
    "yuv4mpegpipe"
)
# Codecs known to give one frame for each packet, when the stream looks ordinary.
PREDICTABLE = frozenset({
    "av1", "ffv1", "gif", "h264", "hevc", "libdav1d", "mpeg2video", "mpeg4", "msmpeg4", "png",
    "vp9",
})  # fmt: skip
EMPTY_MPEG4_PACKET = 19  # Bytes. Placeholders this small may give no frame.
KEPT_PACKETS = 32 * 2**20  # Bytes. A file this small is read only once.
KEPT_FRAMES = 96 * 2**20  # Bytes. A clip this small is decoded only once, even if it is counted so.
FAR = 250  # Packets. Reading past fewer is as quick as seeking.
MISSING = np.iinfo(np.int64).min  # FFmpeg's own "no timestamp".
PACKET = np.dtype([
    ("pts", "i8"), ("dts", "i8"), ("position", "i8"), ("size", "i8"), ("key", "?"), ("shown", "?")
])  # fmt: skip


class VideoFile:
    """The first video stream of a file. It stays where it stopped, ready for the next cut."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._kept_packets: list[av.Packet] | None = None
        self._kept_frames: list[av.VideoFrame] | None = None
        self._open()
        self._read_packets()
        self._rewind(0, fresh=True)
        self._shortcuts = True
        self._stamps = self._predict_order()  # For each frame, the packet that makes it.
        if not len(self._stamps):
            self._stamps = self._observe_order()
        self.count = len(self._stamps)
        self._numbers = np.full(len(self._packets), -1)  # For each packet, its frame.
        self._numbers[self._stamps[::-1]] = np.arange(self.count)[::-1]
        self._entries = np.flatnonzero(self._packets["key"][self._stamps] | self._intra)
        self.times, self.fps = self._timing()
        self.pixel_aspect = float(self._stream.sample_aspect_ratio or 1)
        self._last: tuple[int, av.VideoFrame] | None = None
        self.first = next(self.frames([0]))

    def frames(self, numbers: Sequence[int]) -> Iterator[av.VideoFrame]:
        """The frames with these rising numbers."""
        wanted = np.zeros(len(self._packets), bool)
        wanted[self._stamps[list(numbers)]] = True
        for number in numbers:
            with reading(self.path, f"a video, at frame {number}"):
                frame = self._frame(number, wanted)
            yield frame

    def _frame(self, number: int, wanted: np.ndarray) -> av.VideoFrame:
        if self._kept_frames:
            return self._kept_frames[number]
        if self._last is None or self._last[0] != number:
            try:
                self._last = number, self._decode_to(number, wanted)
            except (av.FFmpegError, ClipError):
                self._next = self.count  # Whatever is asked next starts afresh.
                if not self._shortcuts or self._intra:
                    raise
                self._shortcuts = False  # Some streams mark key frames that do not stand alone.
                return self._frame(number, wanted)
        return self._last[1]

    def _decode_to(self, number: int, wanted: np.ndarray) -> av.VideoFrame:
        place = np.searchsorted(self._entries, number, side="right") - 1
        entry = int(self._entries[place]) if place >= 0 and self._shortcuts else 0
        packet = int(self._stamps[entry]) if entry else 0
        if number < self._next or packet > self._sent or self._stamps[number] in self._dropped:
            self._rewind(packet)
            self._next = entry
        while True:
            while self._decoded:
                frame = self._decoded.popleft()
                found = self._number_of(frame)
                if found < self._next:
                    continue  # Hidden by an edit list, or shown before the key frame we began at.
                self._next = found + 1
                self._check(frame, found)
                if found == number:
                    return frame
            if self._next > number or self._drained:
                raise ClipError(f"{self.path} is damaged: frame {number} does not decode.")
            self._send(self._skippable and self._shortcuts, wanted)

    def _number_of(self, frame: av.VideoFrame) -> int:
        if self._next < self.count and self._stamps[self._next] == frame.pts:
            return self._next  # Also right for the rare packet that holds several frames.
        return int(self._numbers[frame.pts or 0])

    def _check(self, frame: av.VideoFrame, number: int) -> None:
        if frame.is_corrupt:
            raise ClipError(f"{self.path} is damaged: frame {number} decodes with errors.")

    def _send(self, skip: bool = False, wanted: np.ndarray | None = None) -> None:
        """Decode one more packet, unless nobody wants its frame and no other frame needs it."""
        beat()
        packet = next(self._source, None)
        if packet is None:
            self._drained = True
        else:
            if skip and wanted is not None:
                needed = wanted[self._sent]
                self._codec.skip_frame = "DEFAULT" if needed else "NONREF"
                if not needed:
                    self._dropped.append(self._sent)
            packet.pts = packet.dts = self._sent
            self._sent += 1
        self._decoded.extend(self._codec.decode(packet))

    def _open(self) -> None:
        options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}
        try:
            self._container: InputContainer = av.open(
                f"file:{self.path}",
                "r",
                container_options=dict(options),
                options={"max_pixels": str(MAX_PIXELS), "threads": "1"},
            )
        except (av.FFmpegError, EOFError) as error:
            if isinstance(error, OSError) and error.errno != 5:
                raise
            raise ClipError(f"{self.path} is not a video, or is truncated or damaged.") from error
        streams = self._container.streams
        videos = [s for s in streams.video if not s.disposition & Disposition.attached_pic]
        if not videos:
            raise ClipError(
                f"{self.path} has no video stream{', only audio' if streams.audio else ''}."
            )
        self._stream: VideoStream = videos[0]
        for stream in streams:
            if stream.index != self._stream.index:
                stream.discard = Discard.all
        self._codec = self._stream.codec_context
        if self._codec is None:
            raise ClipError(f"{self.path} uses a video codec that FFmpeg cannot decode.")
        check_picture(self.path, self._codec.width, self._codec.height)
        self._codec.thread_count = 1
        self._codec.options = decoder_options(self._codec.name)
        self._intra = self._codec.codec.intra_only

    def _demux(self) -> Iterator[av.Packet]:
        for packet in self._container.demux(self._stream):
            beat()
            if packet.size:
                yield packet

    def _read_packets(self) -> None:
        rows, kept, size, damaged, restartable = [], [], 0, False, True
        for packet in self._demux():
            key = packet.is_keyframe
            rows.append((*_identity(packet), key, not packet.is_discard))
            damaged |= packet.is_corrupt
            if len(rows) > 1 and key and restartable:
                restartable = not (
                    packet.has_sidedata("new_extradata") or packet.has_sidedata("palette")
                )
            size += packet.size
            kept.append(packet)
            if size > KEPT_PACKETS:
                kept.clear()
        self._packets = np.array(rows, PACKET)
        self._kept_packets = kept or None
        if not restartable:  # What a skipped packet tells the decoder would be lost.
            self._packets["key"][1:] = self._intra = False
        if is_truncated(self.path, self._stream, rows[-1][1] if rows else None):
            raise ClipError(f"{self.path} is truncated: it ends after {len(rows)} frames.")
        if damaged:
            raise ClipError(f"{self.path} is truncated or damaged: a frame is incomplete.")
        if not self._packets["shown"].any():
            raise ClipError(f"{self.path} holds no frames.")

    def _rewind(self, packet: int, fresh: bool = False) -> None:
        """Make `packet` the next one that the decoder sees."""
        if not fresh:
            if packet == 0:
                self._open()
            elif self._drained or not self._intra:
                self._codec.flush_buffers()
        if self._kept_packets:
            kept = self._kept_packets
            self._source: Iterator[av.Packet] = map(kept.__getitem__, range(packet, len(kept)))
        elif packet == 0 and not fresh:
            self._source = self._demux()
        elif not fresh and 0 <= packet - self._sent < FAR and not self._drained:
            deque(islice(self._source, packet - self._sent), maxlen=0)
        else:
            self._source = self._seek(packet)
        self._sent, self._next, self._drained = packet, 0, False
        self._decoded: deque[av.VideoFrame] = deque()
        self._dropped: deque[int] = deque(
            maxlen=64
        )  # Perhaps skipped, and not yet due to be shown.

    def _seek(self, packet: int) -> Iterator[av.Packet]:
        """Packets from this one on. A seek counts only if it leads to the very same packet."""
        pts, dts, position, size, *_ = self._packets[packet].item()
        if packet and pts != MISSING and position != MISSING:
            try:
                self._container.seek(pts if dts == MISSING else dts, stream=self._stream)
                source = self._demux()
                for found in source:
                    found_pts, _, found_position, found_size = _identity(found)
                    if (found_pts, found_position, found_size) == (pts, position, size):
                        return chain([found], source)
                    if found_position > position:
                        break
            except av.FFmpegError:
                pass
        self._open()
        return islice(self._demux(), packet, None)

    def _predict_order(self) -> np.ndarray:
        """The packet of each frame, from timestamps alone. Empty if they cannot be trusted."""
        packets, codec = self._packets, self._codec
        pts, shown = packets["pts"], np.flatnonzero(packets["shown"])
        self._skippable = False
        if self._intra:
            return shown
        reordered = bool((np.diff(pts) < 0).any())
        trusted = (
            codec.name in PREDICTABLE
            and packets["key"][0]
            and pts.min() != MISSING
            and pts[shown].min() >= pts[0]  # Else they lean on frames that were cut away.
            and len(np.unique(pts)) == len(pts)
            and reordered == codec.has_b_frames
            and not (
                reordered and self._container.format.name in ("avi", "asf")
            )  # They keep no display times.
            and codec.field_order <= 1  # Each field of interlaced video may have its own packet.
            and not (codec.name == "mpeg4" and packets["size"].min() <= EMPTY_MPEG4_PACKET)
        )
        if not trusted:
            return shown[:0]
        self._skippable = reordered and _marks_unused_frames(codec)
        return shown[np.argsort(pts[shown])]

    def _observe_order(self) -> np.ndarray:
        """The packet of each frame, from decoding them all."""
        stamps: list[int] = []
        kept, size = [], 0
        start = int(np.argmax(self._packets["key"]))
        while not self._drained:
            try:
                self._send()
            except av.InvalidDataError:
                if self._sent > start:  # A recording may begin between two key frames.
                    raise
            while self._decoded:
                frame = self._decoded.popleft()
                self._check(frame, len(stamps))
                stamps.append(frame.pts or 0)
                size += sum(plane.buffer_size for plane in frame.planes)
                kept.append(frame)
                if size > KEPT_FRAMES:
                    kept.clear()
        if not stamps:
            raise ClipError(f"{self.path} holds no frame that can be decoded.")
        self._kept_frames, self._next = kept, len(stamps)
        return np.array(stamps)

    def _timing(self) -> tuple[np.ndarray, float]:
        """Each frame's seconds since the first, then the end's; and the mean rate."""
        stream, count = self._stream, self.count
        rate = float(stream.average_rate or stream.guessed_rate or 0)
        # An AVI numbers its packets in decoding order, and keeps a place for each dropped frame.
        clock = "dts" if self._container.format.name == "avi" else "pts"
        ticks = np.sort(self._packets[clock][self._stamps])
        if ticks[0] == MISSING or ticks[-1] == ticks[0]:
            return np.arange(count + 1) / (rate or 25), rate
        times = (ticks - ticks[0]) * float(stream.time_base)
        mean = (count - 1) / float(times[-1])
        fps = rate if abs(mean - rate) < 0.002 * mean else mean  # Timestamps are often rounded.
        return np.append(times, times[-1] + 1 / fps), fps


def decoder_options(codec: str) -> dict[str, str]:
    # The JPEG decoder would fill a broken picture with grey and not flag it.
    return {
        "max_pixels": str(MAX_PIXELS),
        **({"err_detect": "explode"} if codec == "mjpeg" else {}),
    }


def _identity(packet: av.Packet) -> tuple[int, int, int, int]:
    pts, dts, position = packet.pts, packet.dts, packet.pos
    return (
        MISSING if pts is None else pts,
        MISSING if dts is None else dts,
        MISSING if position is None else position,
        packet.size,
    )


def _marks_unused_frames(codec: av.VideoCodecContext) -> bool:
    """Whether a frame marked "not a reference" is truly needed by no other."""
    if codec.name == "hevc":  # A higher temporal layer may refer to one. hvcC counts the layers.
        header = codec.extradata or b""
        return len(header) > 22 and header[0] == 1 and header[21] >> 3 & 7 == 1
    return codec.name == "h264"
