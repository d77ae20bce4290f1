"""Each kind of fault, in many codecs and containers."""

import io
import random
import struct
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction
from functools import cache

import av
import av.logging
import numpy as np
import psutil
import pytest

from tests.awkward_videos import (
    DARK,
    FPS,
    LIGHT,
    Clip,
    draw_frame,
    encode,
    encode_packets,
    read_frame,
    writing,
)
from tests.test_video import CASES
from vdlib.video import VideoError, VideoWarning, iter_frames, read_header, read_video

pytestmark = pytest.mark.filterwarnings("error")
COUNT = 30
B_FRAMES = {"bf": "2", "b_strategy": "0"}
X265 = {"preset": "ultrafast", "x265-params": "log-level=none:keyint=10:pools=none:open-gop=0"}
FRAGMENTS = {"movflags": "frag_keyframe+empty_moov"}
FORMATS = {
    name: replace(clip, ticks=range(COUNT))
    for name, clip in {
        "h264.mp4": Clip(options=B_FRAMES),
        "h264_fragments.mp4": Clip(options=B_FRAMES, container_options=FRAGMENTS),
        "h264.mkv": Clip("matroska", options=B_FRAMES),
        "h264.avi": Clip("avi"),
        "h264.flv": Clip("flv", options=B_FRAMES),
        "h264.ts": Clip("mpegts", options=B_FRAMES),
        "h264.m2ts": Clip("mpegts", container_options={"mpegts_m2ts_mode": "1"}),
        "raw.h264": Clip("h264", options=B_FRAMES),
        "hevc.mkv": Clip("matroska", "libx265", options=X265),
        "hevc.ts": Clip("mpegts", "libx265", options=X265),
        "vp8.ogg": Clip("ogg", "libvpx", options={"g": "10"}),
        "vp9.webm": Clip("webm", "libvpx-vp9", options={"g": "10"}),
        "vp9_live.webm": Clip("webm", "libvpx-vp9", container_options={"live": "1"}),
        "vp9.ivf": Clip("ivf", "libvpx-vp9"),
        "av1.mkv": Clip("matroska", "libsvtav1", options={"preset": "12", "svtav1-params": "lp=1"}),
        "raw.m1v": Clip("mpeg1video", "mpeg1video"),
        "mpeg2.vob": Clip("vob", "mpeg2video", options=B_FRAMES),
        "mpeg4.avi": Clip("avi", "mpeg4", options=B_FRAMES),
        "mpeg4.3gp": Clip("3gp", "mpeg4"),
        "mjpeg.avi": Clip("avi", "mjpeg", "yuvj420p"),
        "wmv2.wmv": Clip("asf", "wmv2"),
        "sorenson.flv": Clip("flv", "flv"),
        "prores.mov": Clip("mov", "prores", "yuv422p10le"),
        "ffv1_alpha.mkv": Clip("matroska", "ffv1", "yuva420p"),
        "rgb.mov": Clip("mov", "qtrle", "rgb24"),
        "raw.y4m": Clip("yuv4mpegpipe", "rawvideo"),
        "animated.gif": Clip("gif", "gif", "rgb8"),
    }.items()
}
RAW = ["raw.h264", "raw.m1v"]


@cache
def sound(name):
    return encode(FORMATS[name])


@pytest.fixture
def save(tmp_path):
    def save(data, name="clip.mp4"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


def indices(frames):
    return [index if upright else None for index, upright in map(read_frame, frames)]


def outcome(path, wanted=None):
    """Times, pictures, and the cause of the refusal or of the one warning."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            times_s, pictures = zip(*iter_frames(path, (48, 64), wanted), strict=True)
        except VideoError as error:
            return (), (), error.cause
    assert [warning.category for warning in caught] in ([], [VideoWarning])
    return times_s, pictures, caught[0].message.cause if caught else None


def checked_outcome(path):
    """As `outcome`, holding the file to what is promised of every file."""
    times_s, pictures, cause = outcome(path)
    wanted = range(2, len(pictures), 5)
    sparse_times_s, sparse, sparse_cause = outcome(path, wanted)
    assert (sparse_times_s, sparse_cause) == (times_s, cause)
    assert [index for index, picture in enumerate(sparse) if picture is not None] == list(wanted)
    assert all(np.array_equal(sparse[index], pictures[index]) for index in wanted)
    assert (np.diff(times_s) > 0).all() and path.name not in (cause or "")
    try:
        assert read_header(path).fps > 0
    except VideoError as error:
        assert error.cause == cause
    return times_s, pictures, cause


def assert_sound(path, ticks):
    times_s, pictures, cause = checked_outcome(path)
    assert (cause, indices(pictures)) == (None, list(range(len(ticks))))
    np.testing.assert_allclose(times_s, np.array(ticks) / FPS, atol=0.4 / FPS)


@pytest.mark.parametrize("name", CASES)
def test_awkward_file_reads_alike_sparsely_and_in_full(save, name):
    checked_outcome(save(CASES[name].data))


@pytest.mark.parametrize("name", FORMATS)
def test_sound_file_is_read_in_silence_under_a_wrong_name(save, name):
    path = save(sound(name), "clip.jpg")
    assert_sound(path, range(COUNT))
    header = read_header(path)
    assert (header.width, header.height, header.frames, header.fps) == (128, 96, COUNT, FPS)


@pytest.mark.parametrize("name", [n for n in FORMATS if n not in RAW])
def test_cut_file_is_never_read_short_in_silence(save, name):
    data = sound(name)
    for share in (0.03, 0.31, 0.52, 0.77, 0.93, 0.99):
        end = int(len(data) * share) | 1  # odd, so not between two packets of fixed size
        for tail in (b"", bytes(len(data) - end)):
            _, pictures, cause = outcome(save(data[:end] + tail))
            assert cause or len(pictures) == COUNT or (tail and name == "vp9_live.webm")


@pytest.mark.parametrize("name", FORMATS)
def test_random_damage_reads_alike_sparsely_and_in_full(save, name):
    rng = random.Random(name)
    for fill in (bytes, rng.randbytes) * 2:
        data = bytearray(sound(name))
        start = rng.randrange(len(data) - 300)
        data[start : start + 300] = fill(300)
        checked_outcome(save(data))


@pytest.mark.parametrize("name", ["h264.ts", "h264.m2ts", "mpeg2.vob", "wmv2.wmv", "h264.avi"])
def test_hole_that_the_demuxer_steps_over_warns(save, name):
    data = bytearray(sound(name))
    middle = len(data) * 3 // 5 if name.endswith("avi") else len(data) // 3
    data[middle : middle + 3300] = bytes(3300)
    assert checked_outcome(save(data))[2]


def test_packets_dropped_from_a_broadcast_warn(save):
    data = encode(Clip("mpegts", "mpeg4"))
    with av.open(io.BytesIO(data)) as source:
        starts = [packet.pos for packet in source.demux()]
    assert "damaged" in checked_outcome(save(data[: starts[20]] + data[starts[22] :]))[2]


@pytest.mark.parametrize(
    "name", ["h264.mkv", "h264.ts", "raw.h264", "hevc.ts", "mpeg2.vob", "mpeg4.avi", "vp9.webm"]
)
def test_lost_first_key_frame_warns_and_the_rest_is_read(save, name):
    clip = FORMATS[name]
    _, pictures, cause = checked_outcome(save(encode(clip, encode_packets(clip)[1:])))
    assert "damaged" in cause and indices(pictures[-15:]) == list(range(15, COUNT))


def test_avi_without_its_index_is_sound(save):
    data = sound("mpeg4.avi")
    assert_sound(save(data[: data.rindex(b"idx1")]), range(COUNT))


def test_avi_cut_just_before_its_last_frame_warns(save):
    data = sound("h264.avi")
    assert "cut short" in outcome(save(data[: data.rindex(b"00dc", 0, data.rindex(b"idx1"))]))[2]


def test_frames_hidden_by_an_edit_list_are_not_damage(save):
    _, pictures, cause = checked_outcome(save(encode(Clip(ticks=range(-4, 16)))))
    assert (cause, indices(pictures)) == (None, list(range(4, 20)))


@pytest.mark.parametrize("name", ["h264.mkv", "h264.flv", "h264.ts", "h264.avi", "wmv2.wmv"])
def test_variable_rate_keeps_its_times(save, name):
    ticks = [*range(10), *range(10, 40, 5), *range(90, 100)]
    assert_sound(save(encode(replace(FORMATS[name], ticks=ticks))), ticks)


@pytest.mark.parametrize(
    "ticks",
    [range(2386082, 2386112), [*range(15), *range(90000, 90015)]],
    ids=["33 bits wrap", "leap of an hour"],
)
def test_time_runs_on_when_a_broadcast_clock_breaks(save, ticks):
    assert_sound(save(encode(Clip("mpegts", ticks=ticks))), range(COUNT))


def test_one_stray_stamp_moves_no_other_frame(save):
    clip = Clip("matroska", ticks=range(COUNT))
    packets = encode_packets(clip)
    packets[12].pts += 200
    assert outcome(save(encode(clip, packets)))[0] == pytest.approx(np.arange(COUNT) / FPS)


@pytest.mark.parametrize("name", ["h264.ts", "hevc.ts", "raw.h264"])
def test_joined_recordings_of_two_sizes_are_one_video(save, name):
    clip = replace(FORMATS[name], size=(192, 144))
    assert_sound(save(sound(name) + encode(clip, encode_packets(clip, COUNT))), range(2 * COUNT))


def test_second_recording_under_another_stream_number_is_not_dropped(save):
    clip = replace(FORMATS["h264.ts"], container_options={"mpegts_start_pid": "300"})
    _, pictures, _ = outcome(save(sound("h264.ts") + encode(clip, encode_packets(clip, COUNT))))
    assert set(indices(pictures)) >= set(range(COUNT, 2 * COUNT - 3))


@pytest.mark.parametrize("name", ["h264.mkv", "prores.mov", "h264_fragments.mp4"])
def test_header_gives_the_size_as_displayed(save, name):
    path = save(encode(replace(FORMATS[name], ticks=range(2), rotation=90, mirrored=True)))
    header, video = read_header(path), read_video(path)
    assert (header.height, header.width) == video.frames.shape[1:3] == (96, 128)
    assert indices(video.frames) == [0, 1]


def test_blank_display_matrix_is_ignored(save):
    data = bytearray(sound("h264.mp4"))
    struct.pack_into("36x", data, data.index(b"tkhd") + 44)
    assert_sound(save(data), range(COUNT))


@pytest.mark.parametrize(
    ("matrix", "red", "blue", "full"),
    [
        ("bt709", 0.2126, 0.0722, "off"),
        ("bt709", 0.2126, 0.0722, "on"),
        ("YCgCo", 0.299, 0.114, "off"),
    ],
)
def test_colour_tags_are_followed_and_unknown_ones_read_as_bt601(save, matrix, red, blue, full):
    r, g, b = LIGHT
    luma = red * r + (1 - red - blue) * g + blue * b
    chroma = np.array([(b - luma) / (1 - blue), (r - luma) / (1 - red)]) / 2
    yuv = (
        [luma, *(128 + chroma)]
        if full == "on"
        else [16 + luma * 219 / 255, *(128 + chroma * 224 / 255)]
    )
    planes = np.tile(np.round(yuv).astype(np.uint8)[:, None, None], (1, 32, 32))
    buffer = io.BytesIO()
    with writing(buffer, Clip()) as output:
        tags = f"colormatrix={matrix}:fullrange={full}"
        stream = output.add_stream("libx264", FPS, {"qp": "0", "x264-params": tags})
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = 32, 32, "yuv444p"
        output.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv444p")) + stream.encode())
    np.testing.assert_allclose(read_video(save(buffer.getvalue())).frames[0, 9, 9], LIGHT, atol=2)


def test_largest_of_several_streams_is_read(save):
    buffer = io.BytesIO()
    with writing(buffer, Clip("matroska")) as output:
        streams = [output.add_stream("mpeg4", FPS, width=w, height=48) for w in (32, 64)]
        for stream in streams:
            frame = av.VideoFrame.from_ndarray(draw_frame(0, (stream.cctx.width, 48)), "rgb24")
            output.mux(stream.encode(frame) + stream.encode())
    assert read_video(save(buffer.getvalue())).frames.shape == (1, 48, 64, 3)


@pytest.mark.parametrize(
    "name", ["h264.mkv", "h264.flv", "h264.ts", "raw.h264", "mpeg2.vob", "vp9.webm", "mjpeg.avi"]
)
def test_oversized_frames_are_refused_in_any_container(save, name):
    path = save(encode(replace(FORMATS[name], size=(8208, 32), ticks=range(3))))
    for read in (read_header, read_video):
        with pytest.raises(VideoError, match="limit of 8192 px"):
            read(path)


def test_huge_frames_are_refused_without_being_allocated(save):
    data = bytearray(encode(Clip("vob", "mpeg2video", ticks=range(3))))
    # Twelve bits of each side are in the sequence header, and two more in its extension.
    extension = data.index(b"\0\0\1\xb5") + 4
    data[extension + 1] |= 0x01
    data[extension + 2] |= 0xE0
    script = (
        "import sys, psutil, vdlib.video as v\n"
        "try: v.read_video(sys.argv[1])\n"
        "except v.VideoError as error: print(error.cause)\n"
        "print(open('/proc/self/status').read() if psutil.LINUX else 'VmHWM: 0')"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, save(data)], text=True)
    assert "limit of 8192 px on a side (12416x12384)" in printed
    assert int(printed.split("VmHWM:")[1].split()[0]) < 150_000  # kB; one frame takes 230,000


def test_8k_is_read(save):
    buffer = io.BytesIO()
    with writing(buffer, Clip("mpegts")) as output:
        stream = output.add_stream("libx264", FPS, {"preset": "ultrafast"}, width=8192, height=4320)
        frame = av.VideoFrame.from_ndarray(np.full((2, 2, 3), DARK, np.uint8), "rgb24")
        output.mux(stream.encode(frame.reformat(8192, 4320, "yuv420p")) + stream.encode())
    np.testing.assert_allclose(
        read_video(save(buffer.getvalue()), (8, 8)).frames[0, 4, 4], DARK, 0, 4
    )


def test_wide_pixels_cannot_stretch_a_picture_past_the_limit(save):
    data = encode(Clip(size=(8192, 32), ticks=[0], sample_aspect=Fraction(2)))
    assert read_video(save(data)).frames.shape == (1, 16, 8192, 3)


def test_memory_is_flat_over_a_long_video(save):
    used = []
    for index, _ in enumerate(iter_frames(save(sound("raw.h264") * 200), (32, 32))):
        if index in (1000, 5999):
            used.append(psutil.Process().memory_info().rss)
    assert used[1] - used[0] < 3e6


def test_damage_on_one_thread_is_not_blamed_on_another(save):
    good, bad = save(sound("h264.mkv")), save(sound("h264.mkv")[:-3000], "cut.mkv")
    with pytest.warns(VideoWarning) as caught, ThreadPoolExecutor(2) as pool:
        list(pool.map(read_video, [good, bad] * 5))
    assert ["cut.mkv" in str(warning.message) for warning in caught] == [True] * 5
    assert av.logging.get_level() == av.logging.PANIC  # silent, and never None
