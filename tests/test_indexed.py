"""Reading chosen frames by a file's index, held to reading every frame in order."""

import threading
from contextlib import closing, contextmanager
from functools import cache
from itertools import islice

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vdlib
from tests.awkward_videos import packet_spans
from tests.study import small_params
from tests.test_explain import save_untrained
from tests.test_video import CASES
from vdlib.detector import reading, scan
from vdlib.detector.scorer import Scorer
from vdlib.video import VideoError, indexed, iter_frames
from vdlib.video.indexed import UnsoundError, indexed_frames, read_index
from vdlib.video.open import open_video

SIZE = (48, 48)
KINDS = {
    "closed.mp4": ("libx264", {"g": "30", "bf": "3"}),
    "open.mp4": ("libx264", {"x264-params": "keyint=35:open-gop=1:bframes=3:b-adapt=0"}),
    "h264.mkv": ("libx264", {"g": "70"}),
    "hevc.mp4": ("libx265", {"x265-params": "keyint=35:log-level=none:pools=none"}),
    "vp9.webm": ("libvpx-vp9", {"g": "40", "deadline": "realtime"}),
    "mpeg4.mp4": ("mpeg4", {"g": "20", "bf": "2"}),
}


def film(path, codec, options, frames=250):
    """A pattern that drifts, so that no two frames are alike."""
    pattern = np.random.default_rng(0).integers(0, 255, (8, 40, 3), np.uint8).repeat(8, 0)
    with av.open(str(path), "w") as output:
        stream = output.add_stream(codec, rate=25, options=options, width=64, height=64)
        for number in range(frames):
            picture = np.roll(pattern.repeat(8, 1), number, 1)[:, :64].copy()
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        output.mux(stream.encode(None))
    return path


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    folder = tmp_path_factory.mktemp("films")
    paths = {name: film(folder / name, *kind) for name, kind in KINDS.items()}
    return paths


@cache
def every_frame(path):
    return dict(iter_frames(path, SIZE))


@pytest.mark.parametrize("name", KINDS)
@settings(max_examples=12)
@given(st.sets(st.integers(0, 249), min_size=1, max_size=40), st.integers(1, 3), st.booleans())
def test_chosen_frames_have_the_times_and_pixels_of_reading_in_order(
    films, name, places, threads, partly
):
    path, expected = films[name], every_frame(films[name])
    index = read_index(path)
    assert index.times_s.tolist() == list(expected) and len(index.stretches) > 2
    wanted_s = index.times_s[sorted(places)]
    if partly:
        index = index.between(wanted_s[0], wanted_s[-1] + 1e-3)
    found = list(indexed_frames(path, index, wanted_s, SIZE, threads))
    assert [time_s for time_s, _ in found] == wanted_s.tolist()
    assert all((picture == expected[time_s]).all() for time_s, picture in found)


@pytest.mark.parametrize("name", CASES)
def test_an_awkward_file_is_read_alike_or_left_to_reading_in_order(name, tmp_path):
    (path := tmp_path / "clip").write_bytes(CASES[name].data)
    try:
        index = read_index(path)
        found = index and dict(indexed_frames(path, index, index.times_s, SIZE, 2))
    except (UnsoundError, VideoError):
        found = None
    if found:
        losses = []
        expected = dict(iter_frames(path, SIZE, losses=losses))
        assert not losses and list(found) == list(expected)
        np.testing.assert_array_equal(list(found.values()), list(expected.values()))


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return vdlib.load_detector(
        save_untrained("motion", small_params(), tmp_path_factory.mktemp("m"))
    )


@pytest.fixture
def by_pixels(monkeypatch):
    """A score that any other pixel would change."""
    monkeypatch.setattr(Scorer, "score", lambda _, pixels: int(pixels.sum()) % 997 / 997)


def in_order(detector, path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(scan, "read_index", lambda _: None)
        return detector.scan(path)


@pytest.mark.parametrize("name", KINDS)
def test_a_scan_by_the_index_is_the_scan_in_order(films, detector, by_pixels, name, monkeypatch):
    expected = in_order(detector, films[name], monkeypatch)
    monkeypatch.setattr(reading, "iter_frames", lambda *_, **__: pytest.fail("read in order"))
    assert detector.scan(films[name]) == expected and len(expected.moments) == 10


@pytest.mark.parametrize("kept", [0, 1, 3, 7, 9])
def test_late_damage_is_named_however_far_an_earlier_scan_got(
    films, detector, by_pixels, kept, tmp_path, monkeypatch
):
    data = bytearray(films["closed.mp4"].read_bytes())
    for start, size in packet_spans(bytes(data))[130:134]:
        data[start : start + size] = bytes(size)
    (path := tmp_path / "a.mp4").write_bytes(data)
    expected = in_order(detector, path, monkeypatch)
    assert detector.scan(path, saved=tmp_path / "saved") == expected and expected.problems
    (file,) = (tmp_path / "saved").iterdir()
    file.write_text(file.read_text().partition(f'\n{{"n": {kept},')[0])
    assert detector.scan(path, saved=tmp_path / "saved") == expected


@pytest.mark.parametrize("kept", [6, 9])
def test_a_resumed_scan_does_not_decode_what_it_has(
    films, detector, by_pixels, kept, tmp_path, monkeypatch
):
    path, starts_s, read = films["closed.mp4"], [], indexed.indexed_frames
    whole = detector.scan(path, saved=tmp_path)
    (file,) = tmp_path.iterdir()
    file.write_text(file.read_text().partition(f'\n{{"n": {kept},')[0])
    monkeypatch.setattr(
        reading, "indexed_frames", lambda *a: starts_s.append(a[1].times_s[0]) or read(*a)
    )
    assert detector.scan(path, saved=tmp_path) == whole
    assert starts_s == [pytest.approx(kept * 25 // 30 * 30 / 25)]


def test_a_cut_that_hides_its_first_key_frame_is_read_by_its_index(films, tmp_path):
    for hidden in range(1, 6):
        with av.open(str(films["closed.mp4"])) as whole, av.open(tmp_path / "cut.mp4", "w") as cut:
            stream = cut.add_stream_from_template(whole.streams.video[0])
            for packet in islice(whole.demux(), 120):
                shift = round(hidden / 25 / packet.time_base)
                packet.pts, packet.dts, packet.stream = (
                    packet.pts - shift,
                    packet.dts - shift,
                    stream,
                )
                cut.mux(packet)
        index, expected = read_index(path := tmp_path / "cut.mp4"), dict(iter_frames(path, SIZE))
        found = dict(indexed_frames(path, index, index.times_s[::7], SIZE, 2))
        assert len(expected) == 120 - hidden and list(found) == list(expected)[::7]
        assert all((picture == expected[time_s]).all() for time_s, picture in found.items())


def test_decoders_side_by_side_print_nothing(tmp_path, capfd, caplog):
    with av.open(str(path := tmp_path / "full_range.mov"), "w") as output:
        stream = output.add_stream("mjpeg", rate=25, width=64, height=64, pix_fmt="yuvj420p")
        for _ in range(600):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8))))
    index = read_index(path)
    assert len(list(indexed_frames(path, index, index.times_s, SIZE, 4))) == 600
    assert not capfd.readouterr().err and not caplog.records


def test_no_file_is_shut_while_another_thread_reads_it(films, monkeypatch):
    @contextmanager
    def watched(path):
        with open_video(path) as source:
            try:
                yield source
            finally:
                others.append(set(threading.enumerate()) - before)

    index, others, before = read_index(path := films["closed.mp4"]), [], set(threading.enumerate())
    monkeypatch.setattr(indexed, "open_video", watched)
    with closing(indexed_frames(path, index, index.times_s, SIZE, 2)) as pictures:
        next(pictures)
    assert others and not any(others)
