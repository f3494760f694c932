"""Short videos made for the tests."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image

FACE = np.array([18, 25, 66, 82])  # in `head`
SIZE = 192, 128


def head(astronaut):
    return Image.fromarray(astronaut[15:215, 140:310]).resize((85, 100))


def walking(astronaut, count=12, speed=4):
    """Frames in which the face moves right by `speed` pixels each."""
    frames = [Image.new("RGB", SIZE, (40, 120, 200)) for _ in range(count)]
    for number, frame in enumerate(frames):
        frame.paste(head(astronaut), (speed * number, 0))
    return [np.asarray(frame) for frame in frames]


def write(path, frames, times=None, codec="libx264", layout="yuv420p", turn=0, mirror=False, sound=None, **tags):
    """`frames` are as they should be shown, and `times` are in milliseconds. `tags` are the encoder's."""
    path.parent.mkdir(parents=True, exist_ok=True)
    stored = [np.rot90(frame[:, ::-1] if mirror else frame, -turn // 90) for frame in frames]
    with av.open(str(path), "w") as output:
        output.metadata["location"] = "+48.8577+002.2950/"
        base = Fraction(1, 1000 if times else 25)
        stream = output.add_stream(codec, 25, {"crf": "12", "x265-params": "log-level=none"}, time_base=base)
        stream.cctx.height, stream.cctx.width, stream.cctx.pix_fmt = *stored[0].shape[:2], layout
        stream.set_display_rotation(turn, hflip=mirror)
        for tag, value in tags.items():
            setattr(stream.codec_context, tag, value)
        if sound:
            audio = output.add_stream(sound, 48000, layout="mono")
            tone = np.sin(np.arange(1920 * len(frames), dtype=np.float32) / 20)[None] / 2
            samples = av.AudioFrame.from_ndarray(tone, "flt", "mono")
            samples.sample_rate, samples.pts = 48000, 0
            output.mux(audio.encode(samples) + audio.encode())
        for pts, pixels in zip(times or range(len(frames)), stored, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.colorspace = tags.get("colorspace", 2)
            frame = frame.reformat(format=layout, dst_color_range=tags.get("color_range"))
            frame.pts, frame.time_base = pts, base
            packets = stream.encode(frame)
            output.mux(_lasting(packets, base))
        output.mux(_lasting(stream.encode(), base))
    return path


def _lasting(packets, base):
    for packet in packets:
        packet.duration = round(Fraction(1, 25) / base)
    return packets


def shown(path):
    """The times and upright pixels of a video's frames."""
    from gradet.video.reading import open_video

    with open_video(path) as video:
        return tuple(zip(*((frame.time, video.pixels(frame)) for frame in video.frames()), strict=True))


def copied(source, name):
    """Rewrite a video with no change to its frames, into a file beside it."""
    from gradet.video.reading import open_video
    from gradet.video.writing import rewrite

    with open_video(source) as video:
        for _ in rewrite(video, source.with_name(name)):
            pass
    return source.with_name(name)


def sound_of(path):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(audio=0) if packet.size]


KINDS = {
    "plain.mp4": {"sound": "aac"},
    "phone.mov": {"turn": -90, "sound": "aac", "colorspace": 1},
    "upside-down.mp4": {"turn": 180},
    "selfie.mkv": {"turn": 90, "mirror": True},
    "uneven.mp4": {"times": [0, 33, 50, 120, 121, 400, 433, 470, 500, 610, 700, 733]},
    "full-range.mkv": {"color_range": 2},
    "hdr.mov": {"codec": "libx265", "layout": "yuv420p10le", "colorspace": 9, "color_trc": 18, "color_primaries": 9},
    "web.webm": {"codec": "libvpx-vp9", "sound": "libopus"},
    "camera.avi": {"codec": "mjpeg", "layout": "yuvj422p", "sound": "pcm_s16le", "qmax": 2},
    "screen.mkv": {"codec": "libx264rgb", "layout": "rgb24", "colorspace": 0},
    "broadcast.ts": {"sound": "aac"},
}
