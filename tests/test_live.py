"""Live sources on loopback. A picture's brightness stands in for its score."""

import logging
import shutil
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from types import SimpleNamespace

import av
import av.logging
import numpy as np
import pytest
import trustme

from tests.cameras import (
    FPS,
    PASSWORD,
    RtspServer,
    Scene,
    free_port,
    wait_for,
    web_server,
    write_video,
)
from vdlib.detector.events import Scored, Timeline, Tracker
from vdlib.detector.live import logbook
from vdlib.detector.live import watch as live
from vdlib.detector.live.footage import Footage
from vdlib.detector.live.turns import Job, Lane, Turns
from vdlib.detector.regions import mask_of
from vdlib.detector.results import Notice, Scan
from vdlib.detector.windows import Window
from vdlib.errors import VideoError
from vdlib.video.stream import connect, feed, fetch
from vdlib.video.stream.clock import Clock, now_s

DARK, BRIGHT = 20, 230

pytestmark = pytest.mark.filterwarnings("error:The demuxer did not use")


@dataclass
class Meter:
    """As much of a detector as a watch uses."""

    takes_s: float = 0
    ignore: tuple = ()
    window_s: float = 1.0
    threshold: float = 0.5
    seen: list = field(default_factory=list)
    scorer = SimpleNamespace(threads=1)
    card = SimpleNamespace(preparation=SimpleNamespace(decode_size_px=32))

    def mask(self, size):
        return mask_of(self.ignore, size, 32)

    def score(self, window, mask):
        time.sleep(self.takes_s)
        self.seen.append(window.edges_s)
        return Scored(window.edges_s, np.mean([picture for _, picture in window.frames]) / 255)


class Watching:
    """Reads a watch on the test's own thread, so that Ctrl-C can be thrown into it."""

    def __init__(self, sources, meter=None, footage=False):
        self.meter, self.notices = meter or Meter(), []
        self.found = live.watch(self.meter, sources, 60, footage)

    def until(self, kind):
        for notice in self.found:
            assert isinstance(notice, Notice), f"no {kind} among {self.notices}: {notice}"
            self.notices.append(notice)
            if notice.kind == kind:
                return notice

    def interrupt(self):
        rest = [self.found.throw(KeyboardInterrupt), *self.found]
        self.notices += [notice for notice in rest if isinstance(notice, Notice)]
        return [scan for scan in rest if isinstance(scan, Scan)]

    @property
    def kinds(self):
        return [notice.kind for notice in self.notices if notice.kind != "behind"]


@pytest.fixture(autouse=True)
def assert_no_thread_left():
    yield
    wait_for(lambda: not [t for t in threading.enumerate() if t.name.startswith(("vd_", "vd-"))])


@pytest.fixture
def web(tmp_path):
    with web_server(tmp_path) as server:
        yield server


@pytest.fixture
def rtsp(tmp_path):
    if not shutil.which("mediamtx"):
        pytest.skip("needs mediamtx on PATH")
    server = RtspServer(tmp_path)
    server.start()
    yield server
    server.stop()


@contextmanager
def ffmpeg_log(caplog):
    av.logging.set_level(av.logging.DEBUG)
    try:
        with caplog.at_level(logging.DEBUG, "libav"):
            yield
    finally:
        av.logging.set_level(av.logging.PANIC)


def test_an_rtsp_server_is_stopped_and_restarted_with_another_picture_size(rtsp, capfd):
    watching = Watching([rtsp.address()], footage=True)
    with rtsp.showing(Scene(BRIGHT)):
        start = watching.until("start")
        stopped = datetime.now().astimezone()
        rtsp.stop()
        lost = watching.until("lost")
    rtsp.start()
    with rtsp.showing(Scene(BRIGHT, (90, 160))) as scene:
        back = watching.until("back")
        watching.until("start")
        scene.level = DARK
        end = watching.until("end")
        (scan,) = watching.interrupt()

    assert watching.kinds == ["start", "end", "lost", "back", "start", "end"]
    assert start.time < lost.time < back.time < end.time < datetime.now().astimezone()
    assert abs((lost.time - stopped).total_seconds()) < 3
    first, second = scan.events
    outage = next(problem for problem in scan.problems if problem.cause.startswith(lost.detail))
    assert first.start_s < outage.start_s < outage.end_s <= second.start_s
    assert (back.time - scan.began).total_seconds() == pytest.approx(outage.end_s, abs=0.1)
    assert first.score == pytest.approx(BRIGHT / 255, abs=0.02)
    assert end.excerpt.source_size == end.excerpt.pictures[0].shape[:2] == (90, 160)
    assert end.excerpt.times_s[0] <= second.start_s < second.end_s <= end.excerpt.times_s[-1]
    assert scan.source == f"rtsp://admin:***@127.0.0.1:{rtsp.port}/door"
    assert "r3t" not in f"{watching.notices} {scan} {capfd.readouterr()}"


def test_it_gives_up_and_names_the_causes_if_no_source_opens(rtsp, caplog):
    refused = f"rtsp://admin:{PASSWORD}@127.0.0.1:{free_port()}/door"
    sources = [rtsp.address(password="wr0ng"), rtsp.address("gate"), refused]
    with ffmpeg_log(caplog):
        scans = list(live.watch(Meter(), sources, None, False))
    assert [(scan.score, *map(str, scan.problems)) for scan in scans] == [
        (None, "the user name or password is wrong or missing"),
        (None, "it is not found on the server"),
        (None, "the connection is refused"),
    ]
    assert not any(secret in f"{scans} {caplog.text}" for secret in ("r3t", "wr0ng"))


def test_a_stall_is_a_loss_and_a_source_that_is_late_is_tried_again(web, monkeypatch):
    monkeypatch.setattr(feed, "STALL_S", 2)
    web.login = "admin:p@ss/w:rd %"
    web.scenes["door"] = door = Scene()
    names = [f"http://admin:***@{web.host}/{name}" for name in ("door", "gate.ts")]
    watching = Watching([name.replace("admin:***", web.login) for name in names])
    assert watching.until("lost").source == names[1]
    web.scenes["gate.ts"] = Scene(BRIGHT)
    assert watching.until("back").source == watching.until("start").source == names[1]
    door.frozen = True
    stalled = watching.until("lost")
    assert (stalled.source, stalled.detail) == (names[0], "it stalled: no frame came for 2 s")
    door.frozen = False
    assert watching.until("back").source == names[0]
    calm, violent = watching.interrupt()
    assert (calm.violent, violent.violent) == (False, True)
    assert watching.notices[-1].event == violent.events[-1]  # closed by the interruption
    assert violent.problems[0].start_s == 0
    assert any(p.cause.startswith("it stalled") and p.end_s > p.start_s + 2 for p in calm.problems)


def test_reading_goes_on_while_nobody_reads_the_notices_and_ends_on_time(web):
    web.scenes["door"] = Scene(BRIGHT)
    meter = Meter()
    found = live.watch(meter, [f"http://{web.host}/door"], 4, False)
    assert next(found).kind == "start"
    wait_for(lambda: meter.seen[-1][-1] > 3.4)
    *notices, scan = found
    assert [notice.kind for notice in notices] == ["end"]
    assert scan.problems == [] and scan.path is None
    assert scan.duration_s == pytest.approx(4, abs=0.6)
    assert all(one.end_s == other.start_s for one, other in pairwise(scan.moments))


def test_slow_scoring_drops_windows_of_every_source_and_says_so(web):
    web.scenes["door"] = Scene()
    sources = [f"http://{web.host}/door?token={number}" for number in range(3)]
    *notices, one, two, three = live.watch(Meter(takes_s=0.7), sources, 6, False)
    assert sorted(notice.source for notice in notices) == [one.source, two.source, three.source]
    assert {notice.kind for notice in notices} == {"behind"}
    for scan in (one, two, three):
        assert feed.BEHIND in {problem.cause for problem in scan.problems}
        spans = sorted((span.start_s, span.end_s) for span in (*scan.moments, *scan.problems))
        for time_s in np.arange(spans[0][0], scan.duration_s - 0.3, 0.1):
            assert any(start - 0.3 <= time_s <= end + 0.3 for start, end in spans)
        assert scan.moments[-1].end_s > 4


def test_slow_decoding_skips_to_a_key_frame_and_the_delay_stays_bounded(web):
    web.scenes["door.ts"] = Scene(BRIGHT)
    source = feed.Feed(f"http://{web.host}/door.ts", 32, now_s(), threading.Event())
    delays_s, causes = [], set()
    for found in source.frames():
        if isinstance(found, feed.LiveFrame):
            delays_s.append(now_s() - source.zero_s - found.time_s)
            assert found.picture.mean() == pytest.approx(BRIGHT, abs=3)
            time.sleep(5 / FPS)
        else:
            causes.add(found.cause)
        if len(delays_s) == 20:  # undropped, the last would be 4 s late
            break
    assert causes == {feed.BEHIND} and max(delays_s) < 2.5


def test_a_scorer_that_fails_is_no_quiet_camera(web):
    web.scenes["door"], meter = Scene(), Meter(takes_s="long")
    with pytest.raises(TypeError):
        list(live.watch(meter, [f"http://{web.host}/door"], 30, False))


@pytest.mark.parametrize(
    ("size", "ignore", "cause"),
    [((16, 8200), (), "larger than the limit"), ((48, 64), ((90, 0, 99, 9),), "lies outside")],
)
def test_a_picture_that_cannot_be_used_is_named(web, size, ignore, cause):
    web.scenes["door"] = Scene(size=size)
    (scan,) = live.watch(Meter(ignore=ignore), [f"http://{web.host}/door"], 30, False)
    assert scan.score is None and cause in scan.problems[0].cause


def test_a_playlist_is_played_at_its_own_speed_and_once(web, tmp_path):
    write_video(tmp_path / "a.m3u8", [DARK] * FPS + [BRIGHT] * FPS, hls_time="1", hls_list_size="0")
    address = f"http://{web.host}/a.m3u8"
    assert not fetch(address, tmp_path / "copy")
    *_, scan = live.watch(Meter(), [address], 30, False)
    (event,) = scan.events
    assert event.end_s - scan.moments[0].start_s == pytest.approx(2, abs=0.3)
    assert scan.problems == []


def test_missing_segments_of_a_playlist_are_problems_of_the_scan(web, tmp_path):
    write_video(tmp_path / "a.m3u8", [BRIGHT] * 5 * FPS, hls_time="0.5", hls_list_size="0")
    for index in (0, 1, 4, 5, 6, 7, 8, 9):
        (tmp_path / f"a{index}.ts").unlink()
    *_, scan = live.watch(Meter(), [f"http://{web.host}/a.m3u8"], 30, False)
    problems = [problem for problem in scan.problems if "segment is missing" in problem.cause]
    times_s = np.array([(problem.start_s, problem.end_s) for problem in problems])
    assert times_s - times_s[0, 0] == pytest.approx(np.array([(0, 1), (2, 5)]), abs=1e-3)


def test_a_playlist_cannot_lead_to_a_local_file(web, tmp_path):
    local = write_video(tmp_path / "own.ts", [BRIGHT] * 2 * FPS).as_uri()
    lines = "#EXTM3U", "#EXT-X-TARGETDURATION:2", "#EXTINF:2,", local, "#EXT-X-ENDLIST"
    (tmp_path / "a.m3u8").write_text("\n".join(lines))
    (scan,) = live.watch(Meter(), [f"http://{web.host}/a.m3u8"], 30, False)
    assert scan.score is None and scan.problems


def test_a_camera_is_read_through_its_driver(monkeypatch):
    mock = "lavfi", f"color=white:size=64x48:rate={FPS},realtime", {}
    monkeypatch.setattr(connect, "camera_input", lambda source: mock)
    monkeypatch.setattr(feed, "_KEY_WAIT_S", 0.1)  # it marks no key frames
    watching = Watching(["0"])
    watching.until("start")
    (scan,) = watching.interrupt()
    assert (scan.source, scan.violent, watching.kinds) == ("0", True, ["start", "end"])


def test_a_camera_is_named_as_its_platform_wants(monkeypatch):
    monkeypatch.setattr(connect, "_camera_names", lambda driver: {"/dev/video4": "Front Door"})
    assert connect.camera_input("2", "linux")[:2] == ("v4l2", "/dev/video2")
    assert connect.camera_input("camera:front", "linux")[:2] == ("v4l2", "/dev/video4")
    assert connect.camera_input("0", "darwin")[:2] == ("avfoundation", "0:none")
    assert connect.camera_input("camera:USB Cam", "win32")[:2] == ("dshow", "video=USB Cam")
    for source, platform in ("camera:back", "linux"), ("1", "win32"):
        with pytest.raises(VideoError, match="no such camera"):
            connect.camera_input(source, platform)


@pytest.mark.parametrize("scheme", ["https", "rtsps"])
def test_a_server_is_heard_only_once_its_certificate_is_trusted(scheme, tmp_path, monkeypatch):
    certificate = (authority := trustme.CA()).issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(tmp_path / "trusted.pem")
    with ExitStack() as stack:
        if scheme == "https":
            host = stack.enter_context(web_server(tmp_path, certificate)).host
        elif shutil.which("mediamtx"):
            (server := RtspServer(tmp_path, certificate)).start()
            stack.callback(server.stop)
            host = f"127.0.0.1:{server.port}"
        else:
            pytest.skip("needs mediamtx on PATH")
        for trusted, cause in [("", "not trusted"), (tmp_path / "trusted.pem", "not found")]:
            monkeypatch.setenv("SSL_CERT_FILE", str(trusted))
            (scan,) = live.watch(Meter(), [f"{scheme}://admin:{PASSWORD}@{host}/gone"], None, False)
            assert cause in scan.problems[0].cause


@pytest.mark.parametrize(
    "stamp",
    [
        lambda time_s: 1.002 * time_s,
        lambda time_s: 0.998 * time_s,
        lambda time_s: time_s + 3600 * (time_s // 700),
        lambda time_s: time_s % 700,
        lambda time_s: 5.0,
        lambda time_s: None,
    ],
    ids=["fast", "slow", "leaps", "wraps", "frozen", "none"],
)
def test_times_keep_to_the_clock_whatever_the_stamps_do(stamp):
    shot_s = np.arange(0, 7200, 0.2)
    arrivals_s = shot_s + np.random.default_rng(0).uniform(0, 0.15, len(shot_s))
    clock = Clock()
    times_s = [clock.time_s(stamp(s), a) for s, a in zip(shot_s, arrivals_s, strict=True)]
    assert np.abs(times_s - shot_s).max() < 0.2 and np.diff(times_s).min() > 0
    assert not clock.rushed


def test_frames_that_the_network_held_up_keep_their_times():
    shot_s, clock = np.arange(0, 30, 0.04), Clock()
    times_s = [clock.time_s(s + 77, 14 if 10 < s < 14 else s) for s in shot_s]
    assert times_s == pytest.approx(shot_s)


def test_a_stream_that_is_sent_too_fast_is_noticed():
    clock = Clock()
    leads_s = [clock.time_s(4 * time_s, time_s) - time_s for time_s in np.arange(0, 2, 0.01)]
    assert clock.rushed and max(leads_s) < 0.51


def book(notices, **more):
    timeline = Timeline(Tracker(0.5, 2.0), keep=False)
    return logbook.Logbook("door", timeline, now_s(), notices.append, **more)


def test_sources_take_equal_turns_and_no_queue_grows():
    turns, lanes = Turns(), [Lane(book([])) for _ in range(7)]
    counts = dict.fromkeys(lanes, 0)
    for second in range(350):
        for lane in lanes:
            turns.add(lane, Job(Window((second - 2, second - 1, second), []), None, second), second)
        for _ in range(2):
            lane, job = turns.take(second)
            assert job.since_s == second
            counts[lane] += 1
            turns.done(lane, second)
        assert max(len(lane.waiting) for lane in lanes) == 1
    assert set(counts.values()) == {100}


def test_days_of_gaps_give_a_bounded_list_that_covers_them_and_few_notices():
    own = book(notices := [])
    own.back(0)
    for second in range(0, 20_000, 2):
        own.missed(second, second + 1, feed.BEHIND)
    problems = own.close(datetime.now().astimezone(), 0, 0).problems
    assert len(problems) == logbook.MAX_PROBLEMS and problems[-1].end_s == 19_999
    assert len(notices) == 2000


def test_the_excerpt_of_a_long_event_shows_its_peak():
    own = book(notices := [], footage=Footage())
    for tenth in range(900):
        picture = np.full((8, 8, 3), tenth // 10, np.uint8)
        own.footage.add(feed.LiveFrame(tenth / 10, picture, (720, 1280)))
        if tenth % 10 == 0 and (second := tenth // 10) >= 2:
            score = 0.1 if second > 80 else 0.9 if second in (21, 22) else 0.6
            own.scored(Scored((second - 2, second - 1, second), score))
    excerpt = notices[-1].excerpt
    assert excerpt.times_s == pytest.approx(np.arange(145, 265) / 10)
    assert excerpt.pictures[-1].shape == (360, 640, 3)
    assert [picture.max() for picture in excerpt.pictures[::40]] == [14, 18, 22]
