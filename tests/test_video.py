import re
from contextlib import nullcontext
from fractions import Fraction

import numpy as np
import pytest

from tests.awkward_videos import FPS, Clip, cases, draw_frame, encode, packet_spans, read_frame
from vdlib.errors import InputError
from vdlib.video import VideoError, VideoWarning, iter_frames, read_video, write_video

pytestmark = pytest.mark.filterwarnings("error")
CASES = {case.name: case for case in cases()}


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Save bytes under a bare name, which is when a colon can be taken for a protocol."""
    monkeypatch.chdir(tmp_path)

    def save(name, data):
        (tmp_path / name).write_bytes(data)
        return name

    return save


def shown(video):
    return [read_frame(frame) for frame in video.frames]


def upright(indices):
    return [(index, True) for index in indices]


@pytest.mark.parametrize("size", [None, (50, 70)])
@pytest.mark.parametrize("name", CASES)
def test_awkward_file_is_read_as_a_player_shows_it_or_refused(save, name, size):
    case = CASES[name]
    save(name, case.data)
    message = f"{re.escape(name)}.*{case.cause}"
    if case.outcome == "refuse":
        with pytest.raises(VideoError, match=message):
            read_video(name, size)
        return
    with pytest.warns(VideoWarning, match=message) if case.cause else nullcontext():
        video = read_video(name, size)
    assert shown(video) == upright(case.indices)
    assert (video.frames.dtype, video.times_s.dtype) == (np.uint8, np.float64)
    assert video.frames[..., 0].max() > video.frames[..., 2].max() or "gray" in name
    height, width = video.frames.shape[1:3]
    assert (height, width) == size if size else round(width / height, 4) == case.aspect
    assert video.times_s[0] == 0 and (np.diff(video.times_s) > 0).all()
    if case.times_s is not None:
        np.testing.assert_allclose(video.times_s, case.times_s, atol=0.5 / FPS)


@pytest.mark.parametrize("size", [None, (50, 70)])
@pytest.mark.parametrize(
    "name",
    ["b_frames_long_gop.mp4", "resolution_change.ts", "rotated_90.mp4", "odd_dimensions.mkv"],
)
def test_wanted_frames_equal_those_of_a_full_read(save, name, size):
    full = read_video(save(name, CASES[name].data), size)
    wanted = [30, 31, 49]
    times_s, pictures = zip(*iter_frames(name, size, wanted), strict=True)
    assert list(times_s) == full.times_s.tolist()
    assert [index for index, picture in enumerate(pictures) if picture is not None] == wanted
    np.testing.assert_array_equal([pictures[index] for index in wanted], full.frames[wanted])


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_mirrored_video_is_set_right(save, rotation):
    data = encode(Clip(ticks=range(2), rotation=rotation, mirrored=True))
    assert shown(read_video(save("selfie.mp4", data))) == upright(range(2))


def test_wide_pixels_give_a_wider_picture(save):
    data = encode(Clip(size=(128, 96), ticks=[0], sample_aspect=Fraction(3, 2)))
    assert read_video(save("wide.mp4", data)).frames.shape == (1, 96, 192, 3)


def test_time_runs_on_across_joined_recordings(save):
    video = read_video(save("joined.mpg", 2 * CASES["program_stream.mpg"].data))
    np.testing.assert_allclose(video.times_s, np.arange(100) / FPS, atol=0.5 / FPS)


@pytest.mark.parametrize("container", ["avi", "matroska", "mp4"])
def test_dropped_frames_and_longer_sound_are_not_damage(save, container):
    ticks = [*range(10), *range(30, 40)]
    video = read_video(save("gaps", encode(Clip(container, "mpeg4", ticks=ticks, audio_s=3))))
    assert shown(video) == upright(range(20))


def test_cut_file_without_a_frame_count_warns(save):
    data = encode(Clip("matroska"))
    with pytest.warns(VideoWarning, match="cut short"):
        read_video(save("cut.mkv", data[: len(data) // 2]))


def blanked(data, packets):
    data = bytearray(data)
    for offset, size in packet_spans(bytes(data))[packets]:
        data[offset : offset + size] = b"\xff" * size
    return data


def test_reading_carries_on_past_damage(save):
    with pytest.warns(VideoWarning, match="damaged"):
        video = read_video(save("hole.mp4", blanked(encode(Clip()), slice(15, 16))))
    assert shown(video)[-30:] == upright(range(20, 50))
    assert video.times_s[-1] == pytest.approx(49 / FPS)


def test_file_with_no_decodable_frame_is_refused(save):
    with pytest.raises(VideoError, match="no frame"):
        read_video(save("blank.mp4", blanked(encode(Clip()), slice(None))))


def test_missing_file_folder_and_text_are_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("Some notes.\n" * 500)
    for name, cause in [("gone.mp4", "does not exist"), ("", "a folder"), ("notes.txt", "is text")]:
        with pytest.raises(VideoError, match=cause):
            read_video(tmp_path / name)


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8"])
@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile real.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nreal.ts\n#EXT-X-ENDLIST\n",
    ],
    ids=["concat", "hls"],
)
def test_playlist_is_not_followed(save, name, text):
    save("real.ts", encode(Clip("mpegts")))
    with pytest.raises(VideoError, match="playlist"):
        read_video(save(name, text.encode()))


def test_still_picture_is_refused(save):
    data = encode(Clip("image2pipe", "png", "rgb24", ticks=[0]))
    with pytest.raises(VideoError, match="still picture"):
        read_video(save("photo.png", data))


def test_oversized_frames_are_refused(save):
    with pytest.raises(VideoError, match="8192"):
        next(iter_frames(save("long.mp4", encode(Clip(size=(8200, 16), ticks=[0])))))


@pytest.mark.parametrize("size", [64, (64,), (0, 64), (64, -1), (64.0, 64), "64", (9000, 64)])
def test_bad_size_is_named(size):
    with pytest.raises(InputError, match=re.escape(repr(size))):
        read_video("any.mp4", size)


def test_shrinking_averages_fine_stripes(tmp_path):
    stripes = np.zeros((240, 240, 3), np.uint8)
    stripes[:, ::2] = 255
    write_video(tmp_path / "stripes.mp4", [stripes], 25)
    np.testing.assert_allclose(read_video(tmp_path / "stripes.mp4", (34, 34)).frames, 127, atol=20)


def test_written_video_reads_back_and_repeats_byte_for_byte(tmp_path):
    frames = np.stack([draw_frame(index) for index in range(12)])
    write_video(tmp_path / "a.mp4", frames, 10)
    write_video(tmp_path / "b.mp4", iter(frames), 10)
    assert (tmp_path / "a.mp4").read_bytes() == (tmp_path / "b.mp4").read_bytes()
    video = read_video(tmp_path / "a.mp4")
    assert shown(video) == upright(range(12))
    assert np.abs(video.frames.astype(int) - frames).mean() < 4
    np.testing.assert_allclose(video.times_s, np.arange(12) / 10)
    assert "(12, 96, 128, 3)" in repr(video)


@pytest.mark.parametrize(
    ("sizes", "cause"), [([], "no frames"), ([(33, 32)], "even"), ([(32, 32), (64, 32)], "frame 1")]
)
def test_unwritable_frames_are_refused(tmp_path, sizes, cause):
    with pytest.raises(VideoError, match=cause):
        write_video(tmp_path / "out.mp4", [draw_frame(0, size) for size in sizes], 25)
