"""Frozen and offline cameras, and cameras that are watched beside recordings."""

import io
import threading
from dataclasses import replace
from itertools import chain

import av
import numpy as np
import pytest

from tests.cameras import Scene, free_port, web_server
from tests.test_coverage import (
    FPS,
    add_noise,
    draw_clock,
    draw_scene,
    write_frames,
)
from tests.test_live import Meter
from vdlib.detector import scan as scan_module
from vdlib.detector.live import freeze
from vdlib.detector.live.freeze import FROZEN, MIN_FREEZE_S, FreezeDetector
from vdlib.detector.live.watch import watch
from vdlib.detector.results import Notice, Scan
from vdlib.video.stream.feed import LiveFrame


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.delenv("http_proxy", raising=False)
    with web_server(tmp_path) as server:
        yield server


def find_freezes(frames, tmp_path, **options):
    """Per frame, after H.264 at 25 frames a second, since when the video is frozen."""
    freeze_detector = FreezeDetector()
    data = write_frames(tmp_path / "a.ts", frames, **options).read_bytes()
    with av.open(io.BytesIO(data)) as container:
        return [
            freeze_detector.find_freeze_start(
                LiveFrame(index / FPS, frame.to_ndarray(format="rgb24"), (1, 1), frame.key_frame)
            )
            for index, frame in enumerate(container.decode(video=0))
        ]


@pytest.mark.parametrize("preset", ["ultrafast", "veryfast"])
def test_an_image_that_is_encoded_again_and_again_is_frozen(tmp_path, preset):
    frames = [add_noise(draw_scene(min(i, 50)), min(i, 50), 2) for i in range(20 * FPS)]
    starts_s = find_freezes(frames, tmp_path, preset=preset, tune="zerolatency")
    assert not any(starts_s[: round((2 + MIN_FREEZE_S) * FPS)])
    assert 2 <= starts_s[-1] <= 8


@pytest.mark.parametrize("key_interval", [25, 300])
def test_a_static_scene_is_not_frozen_though_its_encoder_omits_the_noise(tmp_path, key_interval):
    frames = [add_noise(draw_scene(), index, 1) for index in range(26 * FPS)]
    assert set(find_freezes(frames, tmp_path, crf="35", g=str(key_interval))) == {None}


@pytest.mark.parametrize(("loop_frames", "expected_s"), [(1, 0), (40, None)])
def test_an_image_under_a_clock_is_frozen_and_a_looped_clip_is_not(loop_frames, expected_s):
    freeze_detector = FreezeDetector()
    for index in range(10 * FPS):
        pixels = np.dstack([draw_clock(draw_scene(index % loop_frames), index // FPS)] * 3)
        start_s = freeze_detector.find_freeze_start(LiveFrame(index / FPS, pixels, (1, 1), True))
        assert start_s == (expected_s if index >= MIN_FREEZE_S * FPS else None)


def test_a_frozen_and_an_offline_camera_count_as_no_analysed_time(server, monkeypatch):
    monkeypatch.setattr(freeze, "MIN_FREEZE_S", 1.0)
    server.scenes = {"healthy": Scene(), "frozen": Scene()}
    server.scenes["frozen"].repeats_noise = True
    addresses = [f"http://{server.host}/{name}" for name in server.scenes]
    *notices, healthy, frozen, offline = watch(
        Meter(), [*addresses, f"http://127.0.0.1:{free_port()}/offline"], 4, False
    )
    assert (frozen.source, FROZEN) in [(notice.source, notice.detail) for notice in notices]
    assert FROZEN not in [problem.cause for problem in healthy.problems]
    assert FROZEN in [problem.cause for problem in frozen.problems]
    assert healthy.analysed_s > 2 and healthy.violent is False
    assert [(scan.analysed_s, scan.violent) for scan in (frozen, offline)] == [(0, None)] * 2


@pytest.fixture
def blocked_recording(tmp_path, monkeypatch):
    """A recording whose scan waits for an event, which is given with it."""
    release, read_index = threading.Event(), scan_module.read_index

    def wait_then_read_index(path):
        assert release.wait(60)
        return read_index(path)

    monkeypatch.setattr(scan_module, "read_index", wait_then_read_index)
    return write_frames(tmp_path / "a.mp4", [draw_scene(index) for index in range(50)]), release


def test_a_camera_alerts_while_recordings_are_scanned(small_detector, server, blocked_recording):
    path, release = blocked_recording
    server.scenes["door"] = Scene(128)
    sources = [path, f"http://{server.host}/a.mp4", f"http://{server.host}/door"]
    results = replace(small_detector, threshold=0).follow(sources, duration_s=60)
    alert = next(result for result in results if result.kind != "behind")
    assert (alert.source, alert.kind) == (sources[2], "start")
    release.set()
    scans = (result for result in results if isinstance(result, Scan))
    file, download = next(scans), next(scans)
    assert (file.source, download.source) == (str(path), sources[1])
    assert (file.problems, file.moments) == ([], download.moments)
    results.close()


def test_ctrl_c_before_the_last_recording_ends_the_cameras_and_is_raised(
    small_detector,
    server,
    blocked_recording,
):
    path, release = blocked_recording
    server.scenes["door"] = Scene(128)
    results = replace(small_detector, threshold=0).follow([path, f"http://{server.host}/door"])
    next(result for result in results if result.kind == "start")
    threading.Timer(0.5, release.set).start()
    remaining = [results.throw(KeyboardInterrupt)]
    with pytest.raises(KeyboardInterrupt):
        remaining.extend(results)
    assert "end" in [result.kind for result in remaining if isinstance(result, Notice)]
    assert remaining[-1].violent


def test_ctrl_c_does_not_wait_for_a_server_that_has_not_answered(small_detector, server):
    server.scenes["door"] = Scene(128)
    server.answers["silent.mp4"] = 200, {}, b"", 600
    sources = [f"http://{server.host}/{name}" for name in ("silent.mp4", "door")]
    results = replace(small_detector, threshold=0).follow(sources)
    next(result for result in results if result.kind == "start")
    (thread,) = (thread for thread in threading.enumerate() if thread.name == "vd-scan")
    with pytest.raises(KeyboardInterrupt):
        list(chain([results.throw(KeyboardInterrupt)], results))
    assert not thread.is_alive()
