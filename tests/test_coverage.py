"""Footage that cannot be analysed is a problem, and healthy footage has none."""

import json
import shutil
import threading
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import vdlib
from tests.golden_clips import make_texture, reflect
from vdlib.detector.coverage import (
    BLANK,
    LOW_RATE,
    NOT_A_NUMBER,
    NOT_RECORDED,
    TOO_FEW,
    compute_analysed_s,
)
from vdlib.detector.results import Problem
from vdlib.detector.scorer import Scorer

FPS, HEIGHT, WIDTH = 25, 72, 96
BACKGROUND = 60 + make_texture("background", HEIGHT, WIDTH, 8) // 2
FIGURE = make_texture("figure", 24, 12, 4)


def draw_scene(position=0, gain=1.0):
    """A figure that has moved `position` pixels to and fro."""
    frame, left = BACKGROUND.copy(), 10 + reflect(position, 60)
    frame[24:48, left : left + 12] = FIGURE
    return (frame * gain).astype(np.uint8)


def draw_clock(frame, second):
    frame = frame.copy()
    frame[1:7, 60:90] = (make_texture(str(second), 6, 30, 2) > 127) * 255
    return frame


def add_noise(frame, seed, deviation):
    noise = np.random.default_rng(seed).normal(0, deviation, frame.shape)
    return (frame + noise).clip(0, 255).astype(np.uint8)


def write_frames(path, frames, ticks=None, codec="libx264", rate=FPS, **options):
    """`ticks` are timestamps in units of 1 / `rate`."""
    options = {"preset": "ultrafast", "crf": "26", "g": "25"} | options
    with av.open(str(path), "w") as output:
        stream = output.add_stream(codec, rate, options, width=WIDTH, height=HEIGHT)
        for tick, pixels in zip(ticks or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "gray")
            frame.pts = tick
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return path


def list_spans(scan):
    return [(problem.start_s, problem.end_s, problem.cause) for problem in scan.problems]


def approximate_span(start_s, end_s, cause, tolerance_s=0.05):
    return pytest.approx(start_s, abs=tolerance_s), pytest.approx(end_s, abs=tolerance_s), cause


def remove_h264_timing(data):
    """x264 always states a rate, so its baseline SPS is rewritten without the VUI."""
    start = data.index(b"\0\0\1\x67") + 4
    sps = data[start : data.index(b"\0\0\0\1", start)]
    bits, position = f"{int.from_bytes(sps):0{8 * len(sps)}b}", 24
    # From seq_parameter_set_id to the crop offsets: e is an Exp-Golomb code, and f a flag.
    for field in "eeeefeefffeeee":
        position += 1 if field == "f" else 2 * (bits.index("1", position) - position) + 1
    bits = bits[:position] + "01"  # no VUI, then the stop bit
    return data.replace(sps, np.packbits(list(map(int, bits))).tobytes())


@pytest.mark.parametrize("codec", ["hevc", "h264"])
def test_a_raw_stream_without_a_rate_lasts_as_long_as_its_frames(small_detector, tmp_path, codec):
    frames, path = [draw_scene(index) for index in range(150)], tmp_path / f"raw.{codec}"
    if codec == "hevc":
        parameters = {"x265-params": "log-level=none:bframes=0:vui-timing-info=0"}
        write_frames(path, frames, codec="libx265", **parameters)
    else:
        path.write_bytes(remove_h264_timing(write_frames(path, frames, rate=10).read_bytes()))
    assert vdlib.read_video(path).times_s == pytest.approx(np.arange(150) / 25)
    scan = small_detector.scan(path)
    assert (scan.duration_s, scan.analysed_s, scan.problems) == (pytest.approx(6),) * 2 + ([],)


def test_timestamps_that_are_too_close_to_be_real_are_a_problem(small_detector, tmp_path):
    ticks = [*range(0, 50 * 3600, 3600), *range(50 * 3600, 50 * 3600 + 100)]
    frames = [draw_scene(index) for index in range(150)]
    path = write_frames(tmp_path / "remuxed.mp4", frames, ticks, rate=Fraction(90_000))
    assert "the timestamps are wrong" in small_detector.scan(path).problems[0].cause


@pytest.mark.parametrize("fps", [1, 2])
def test_padded_frames_score_as_the_distinct_ones_and_a_low_rate_is_a_problem(
    small_detector, tmp_path, fps
):
    frames = [draw_scene(9 * index) for index in range(6 * fps)]
    options = {"crf": "0", "rate": 24}
    padded_frames = [frame for frame in frames for _ in range(24 // fps)]
    padded = small_detector.scan(write_frames(tmp_path / "padded.mp4", padded_frames, **options))
    ticks = range(0, len(padded_frames), 24 // fps)
    native = small_detector.scan(write_frames(tmp_path / "native.mp4", frames, ticks, **options))
    static = small_detector.scan(write_frames(tmp_path / "static.mp4", frames[:1] * 48, **options))
    assert abs(padded.score - native.score) < abs(static.score - native.score) / 5
    for scan in (padded, native):
        assert [problem.cause for problem in scan.problems] == [LOW_RATE]
        assert scan.analysed_s < small_detector.window_s


@pytest.mark.parametrize("hold_frames", [13, 25, 50, 125])
@pytest.mark.parametrize("offset", [0, 7])
def test_padding_is_found_through_compression_and_a_clock(
    small_detector, tmp_path, hold_frames, offset
):
    frames = [
        draw_clock(add_noise(draw_scene(9 * step), step, 3), index // FPS)
        for index in range(max(150, 4 * hold_frames))
        for step in [(index + offset) // hold_frames]
    ]
    scan = small_detector.scan(write_frames(tmp_path / "a.mp4", frames))
    assert [problem.cause for problem in scan.problems] == [LOW_RATE]


def test_a_clip_of_two_distinct_frames_is_no_all_clear(small_detector, tmp_path):
    scan = small_detector.scan(
        write_frames(tmp_path / "a.mp4", [draw_scene(i // 25 * 9) for i in range(50)])
    )
    assert (list_spans(scan), scan.violent) == ([(0, pytest.approx(2), LOW_RATE)], None)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize(("gap_s", "skipped_px"), [(9, 0), (9, 30), (3, 30), (1.2, 30)])
def test_a_gap_in_a_recording_is_a_problem(small_detector, tmp_path, suffix, gap_s, skipped_px):
    frames = [draw_scene(index + skipped_px * (index >= 50)) for index in range(100)]
    ticks = [index + round(gap_s * FPS) * (index >= 50) for index in range(100)]
    scan = small_detector.scan(write_frames(tmp_path / f"a.{suffix}", frames, ticks))
    assert list_spans(scan) == [approximate_span(2, 2 + gap_s, NOT_RECORDED)]
    assert (scan.duration_s, scan.analysed_s) == pytest.approx((4 + gap_s, 4), abs=0.05)


def test_a_resumed_scan_finds_the_same_gap(small_detector, tmp_path):
    frames = [draw_scene(index + 30 * (index >= 100)) for index in range(200)]
    path = write_frames(tmp_path / "a.mp4", frames, [*range(100), *range(200, 300)])
    for source in (path, write_frames(tmp_path / "a.ts", frames, [*range(100), *range(200, 300)])):
        shutil.rmtree(cache := tmp_path / "cache", ignore_errors=True)
        expected = small_detector.scan(source, saved=cache)
        (file,) = cache.iterdir()
        lines = file.read_text().splitlines()
        for line_count in range(2, len(lines) + 1):
            file.write_text("\n".join(lines[:line_count]))
            assert small_detector.scan(source, saved=cache) == expected
        assert list_spans(expected) == [approximate_span(4, 8, NOT_RECORDED)]


def test_a_time_lapse_has_too_few_frames(small_detector, tmp_path):
    frames = [draw_scene(15 * index) for index in range(4)]
    (scan,) = small_detector.scan_all(write_frames(tmp_path / "a.mp4", frames, range(0, 300, 75)))
    assert (list_spans(scan), scan.violent) == ([(None, None, TOO_FEW)], None)


@pytest.mark.parametrize("level", [0, 16, 128, 255])
def test_blank_video_is_a_problem_despite_noise_and_a_clock(small_detector, tmp_path, level):
    plain = np.full((HEIGHT, WIDTH), level, np.uint8)
    frames = [draw_clock(add_noise(plain, index, 1.5), index // FPS) for index in range(100)]
    scan = small_detector.scan(write_frames(tmp_path / "a.mp4", frames))
    assert list_spans(scan) == [approximate_span(0, 4, BLANK)]
    assert (scan.violent, scan.analysed_s) == (None, 0)


def test_a_covered_lens_is_a_problem_for_as_long_as_it_lasts(small_detector, tmp_path):
    frames = [draw_scene(index, gain=not 75 <= index < 200) for index in range(275)]
    scan = small_detector.scan(write_frames(tmp_path / "a.mp4", frames))
    assert list_spans(scan) == [approximate_span(3, 8, BLANK, small_detector.window_s / 2)]
    assert scan.violent is False


def make_healthy_footage():
    count, still = 8 * FPS, draw_scene()
    moving = [draw_scene(index) for index in range(100)]
    lit = np.where(np.arange(WIDTH) < 30, still // 2 + 120, still).astype(np.uint8)
    spotlit = np.zeros((HEIGHT, WIDTH), np.uint8)
    spotlit[24:48, 10:22] = FIGURE
    yield "static", [still] * count, None
    yield "dark", [draw_scene(gain=0.15)] * count, None
    yield "dark and noisy", [add_noise(draw_scene(gain=0.2), i, 4) for i in range(count)], None
    yield "one lit area", [spotlit] * count, None
    yield "clock", [draw_clock(still, index // FPS) for index in range(count)], None
    yield "blinking light", [lit if index // FPS % 2 else still for index in range(count)], None
    yield "brief motion", [draw_scene(3 * min(max(i - 95, 0), 8)) for i in range(count)], None
    yield "slow motion", [draw_scene(index // 4) for index in range(count)], None
    yield "5 fps, padded", [draw_scene(index // 5 * 5) for index in range(count)], None
    yield "3 fps", moving[::8], range(0, 100, 8)
    yield "held frame", moving[:50] + moving[49:99], [*range(50), *range(250, 300)]
    yield "held after stopping", moving[:50] + moving[49:99], [*range(51), *range(250, 299)]
    yield "short hold", moving, [*range(50), *range(125, 175)]
    yield "held at a variable rate", moving, [*range(48), 50, 54, *range(250, 300)]
    yield "held after two even steps", moving, [*range(46), 47, 49, 51, 52, *range(250, 300)]
    keepalive = moving[:50] + moving[49:50] * 5 + moving[50:]
    yield "held with keep-alives", keepalive, [*range(50), *range(125, 550, 85), *range(550, 600)]


@pytest.mark.parametrize(
    ("frames", "ticks"),
    [pytest.param(frames, ticks, id=name) for name, frames, ticks in make_healthy_footage()],
)
def test_healthy_footage_has_no_problem(small_detector, tmp_path, frames, ticks):
    scan = small_detector.scan(write_frames(tmp_path / "a.mp4", frames, ticks))
    assert (scan.problems, scan.violent, scan.analysed_s) == ([], False, scan.duration_s)


def test_a_nan_score_is_a_problem_and_no_verdict(small_detector, tmp_path, monkeypatch):
    path = write_frames(tmp_path / "a.mp4", [draw_scene(index) for index in range(100)])
    monkeypatch.setattr(Scorer, "score", lambda *_: float("nan"))
    for _ in range(2):  # then from the saved scores
        (scan,) = small_detector.scan_all(path, saved=tmp_path / "cache")
        assert list_spans(scan) == [approximate_span(0, 4, NOT_A_NUMBER)]
        assert (scan.score, scan.violent, scan.moments) == (None, None, [])
        json.dumps(scan.as_dict(), allow_nan=False)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 9)), max_size=6), st.integers(0, 9))
def test_analysed_time_is_the_seconds_outside_every_problem(spans, start_s):
    problems = [Problem(start, start + length, "a cause") for start, length in spans]
    free = [s for s in range(start_s, 25) if not any(p.start_s <= s < p.end_s for p in problems)]
    assert compute_analysed_s(start_s, 25, [Problem(None, None, "untimed"), *problems]) == len(free)


def test_following_leaves_the_callers_torch_threads(small_detector, tmp_path, monkeypatch):
    def count_in_new_thread():
        thread = threading.Thread(target=lambda: new_counts.append(torch.get_num_threads()))
        thread.start()
        thread.join()

    worker_counts, new_counts, original_count = [], [], torch.get_num_threads()
    monkeypatch.setattr(Scorer, "threads", 2)
    monkeypatch.setattr(
        Scorer, "score", lambda *_: worker_counts.append(torch.get_num_threads()) or 0
    )
    paths = [write_frames(tmp_path / f"{n}.mp4", [draw_scene()] * 10) for n in range(8)]
    torch.set_num_threads(3)
    try:
        results = small_detector.follow(paths)
        for _ in paths:
            next(results)
            assert torch.get_num_threads() == 3
        count_in_new_thread()
    finally:
        torch.set_num_threads(original_count)
    assert (set(worker_counts), new_counts) == ({1}, [3])
