"""The explained video: what is drawn, where and when, and that a browser plays it."""

import threading
from dataclasses import replace

import av
import numpy as np
import pytest

from tests.awkward_videos import Clip, encode, read_frame
from tests.lamps import FPS, LAMP, lamp_detector, lamp_video, own_detector, played, warmth
from tests.study import small_params
from tests.test_explain import NO_CONVOLUTION, save_untrained
from vdlib import load_detector, read_video
from vdlib.detector.drawing import video as drawn
from vdlib.detector.drawing.curve import Curve
from vdlib.detector.drawing.heat import Heat, Map, Mapper, strength
from vdlib.detector.drawing.painter import Painter
from vdlib.detector.results import Moment, Scan
from vdlib.detector.windows import windows
from vdlib.errors import InputError, VideoError
from vdlib.video import iter_frames


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return lamp_detector(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Twelve seconds, in which the lamp is on from 4 to 8."""
    return lamp_video(tmp_path_factory.mktemp("video") / "in.mp4", 12, {(4, 8): 255})


@pytest.fixture(scope="module")
def explained(detector, video, tmp_path_factory):
    output = tmp_path_factory.mktemp("explained") / "new" / "out.mp4"
    return detector.explain(video, output), output


def curve_of(*scores):
    moments = [Moment(s, s + 1, score) for s, score in enumerate(scores) if score is not None]
    return Curve.of(Scan("", len(scores), 1, 0.5, [], [], moments))


def test_heat_lies_on_the_cause_while_it_lasts_and_nowhere_else(detector, video, explained):
    scan, output = explained
    assert scan == detector.scan(video) and len(scan.events) == 1
    heat = np.array([warmth(frame[-240:]) for frame in read_video(output).frames])
    lit, elsewhere = heat[:, *LAMP].mean(axis=(1, 2)), heat[:, 10:, :120].max(axis=(1, 2))
    assert lit[round(4.3 * FPS) : round(7.7 * FPS)].min() > 40
    assert max(lit[: round(3.7 * FPS)].max(), lit[round(8.3 * FPS) :].max(), elsewhere.max()) < 8


def test_the_panel_is_coloured_exactly_while_the_scans_moments_are_flagged(explained):
    scan, output = explained
    frames = read_video(output).frames
    for moment in scan.moments:
        words = frames[round((moment.start_s + 0.5) * FPS), :16, :80]
        assert (warmth(words).max() > 50) == (moment.score >= scan.threshold)


def test_a_browser_plays_it(browser, explained):
    with av.open(explained[1]) as file:
        stream = file.streams.video[0]
        assert (stream.cctx.name, stream.cctx.pix_fmt) == ("h264", "yuv420p")
    page = browser.new_page()
    page.goto(explained[1].as_uri())
    assert played(page.locator("video")) == (320, pytest.approx(12, abs=0.05))


def test_the_words_are_those_of_the_moment():
    curve, mask = curve_of(0.123, 0.5, None, 0.876), np.zeros((8, 8), bool)
    painter = Painter((2, 2), mask, curve, 0.5, (0, 4), str)
    said = [painter.words(time_s)[0] for time_s in (0, 0.99, 1, 2, 3)]
    assert said == ["Score 0.12", "Score 0.12", "Flagged 0.50", "Not looked at", "Flagged 0.88"]
    events = replace(painter, curve=replace(curve, only_events=True))
    assert [events.words(time_s)[0] for time_s in (2, 3)] == ["", "Peak 0.88"]


def test_a_calm_window_looks_calm_though_its_map_peaks_at_one_and_heat_fades():
    maps = [Map(second + 0.5, np.full((1, 1), 1 - second // 3, "f4")) for second in range(5)]
    heat = Heat(iter(maps), curve_of(0.1, 1, 1, 1, 1, None), 0.5, 2)
    grids = [heat.at(frame / 30) for frame in range(180)]
    levels = np.array([0 if grid is None else grid.item() for grid in grids])
    assert not levels[:24].any() and levels[36:75] == pytest.approx(1)
    assert levels[90] == pytest.approx(0.5)  # halfway between two maps
    assert np.abs(np.diff(levels)).max() < 0.25 and grids[160] is None


@pytest.mark.parametrize("threshold", [0, 0.02, 0.5, 1])
def test_strength_rises_with_the_score_and_all_that_is_flagged_shows(threshold):
    strengths = [strength(score, threshold) for score in np.linspace(0, 1, 101)]
    assert strengths == sorted(strengths) and strengths[-1] == 1
    assert strength(threshold, threshold) >= 0.75


@pytest.mark.parametrize(
    ("scores", "traced"),
    [((0,) * 7, []), ((0, 0, 0, 1, 0, 0, 0), [3]), ((1,) * 7, [0, 2, 4, 5]), ((0, 0, 1), [1])],
)
def test_only_enough_windows_to_cover_the_heat_are_traced(detector, monkeypatch, scores, traced):
    starts_s = []
    monkeypatch.setattr(
        Mapper, "_of_window", lambda _, window, mask: starts_s.append(window.edges_s[0]) or []
    )
    frames = [(index / 10, None) for index in range(10 * len(scores))]
    assert not list(Mapper(detector).maps(frames, curve_of(*scores), None))
    assert starts_s == traced


@pytest.mark.parametrize("model", ["motion", "gru", "c3d", "vivit", "keyframe_cbam"])
def test_every_kind_of_network_has_its_maps_at_the_times_of_its_frames(model, videos, tmp_path):
    detector = load_detector(save_untrained(model, small_params(), tmp_path), threshold=0)
    clip, mask = videos / "violent/scene00_0.mp4", detector.mask((192, 256))
    scan = detector.explain(clip, tmp_path / "out.mp4")
    assert len(read_video(tmp_path / "out.mp4").frames) == len(read_video(clip).frames)
    assert detector.scan(clip) == scan  # no hook is left on the network

    window = next(windows(iter_frames(clip, mask.shape), detector.window_s))
    times_s = np.array(detector.prepare(window, mask)[0])
    expected = times_s.reshape(-1, {"c3d": 4, "vivit": 2}.get(model, 1)).mean(axis=1)
    if model == "motion":  # the later of each two pairs
        expected = times_s.reshape(-1, 2).mean(axis=1)[1::2]
    maps = Mapper(detector).maps(window.frames, Curve.of(scan), mask)
    assert [own.time_s for own in maps] == pytest.approx(expected)


def test_a_network_without_maps_still_gives_the_video(video, tmp_path, capsys):
    detector = replace(own_detector(tmp_path, "flat", NO_CONVOLUTION), threshold=0)
    detector.explain(video, tmp_path / "out.mp4")
    frames = read_video(tmp_path / "out.mp4").frames
    assert len(frames) == 12 * FPS and warmth(frames[:, -230:]).max() < 8
    assert "no heat map" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("clip", "size"),
    [
        (Clip(rotation=90, ticks=[*range(25), *range(25, 50, 5), *range(150, 160)]), None),
        (Clip("matroska", "libvpx-vp9", size=(331, 97), ticks=range(6)), (96, 332)),
        (Clip(size=(2560, 1440), ticks=range(3)), (720, 1280)),
    ],
)
def test_frames_keep_their_times_and_are_upright_and_even(detector, tmp_path, clip, size):
    (path := tmp_path / "in.video").write_bytes(encode(clip))
    replace(detector, threshold=1).explain(path, tmp_path / "out.mp4")
    height, width = size or [3 * side for side in read_video(path).frames.shape[1:3]]
    found = read_video(tmp_path / "out.mp4")
    assert found.frames.shape[2] == width and 0 < found.frames.shape[1] - height < 0.13 * width + 9
    assert found.times_s == pytest.approx(np.array(clip.ticks) / clip.fps, abs=1e-3)
    shown = [read_frame(frame[-height:]) for frame in found.frames]
    assert shown == [(index, True) for index in range(len(clip.ticks))]


def test_an_ignored_region_is_dimmed_and_has_no_heat(detector, tmp_path):
    video = lamp_video(tmp_path / "in.mp4", 2, {(0, 2): 255})
    masking = replace(detector, ignore=((160, 0, 320, 120),), threshold=0)
    masking.explain(video, tmp_path / "out.mp4")
    picture = read_video(tmp_path / "out.mp4").frames[FPS, -240:]
    assert (
        picture[LAMP].mean() == pytest.approx(0.3 * 255, abs=6) and warmth(picture[LAMP]).max() < 8
    )
    assert picture[140:].mean() > 55


def test_a_file_that_is_cut_short_is_explained_as_far_as_it_goes(detector, tmp_path):
    data = encode(Clip("mpegts", ticks=range(100)))
    (path := tmp_path / "cut.ts").write_bytes(data[: len(data) // 2])
    scan = detector.explain(path, tmp_path / "out.mp4")
    frames = len(read_video(tmp_path / "out.mp4").frames)
    assert 25 < frames < 75 and frames == round(25 * scan.duration_s)


def test_what_cannot_be_explained_or_written_is_refused_and_leaves_nothing(
    detector, video, videos, tmp_path
):
    (tmp_path / "folder.mp4").mkdir()
    (tmp_path / "same.mp4").hardlink_to(video)
    (tmp_path / "empty.mp4").touch()
    before, content = set(tmp_path.iterdir()), video.read_bytes()
    for source, output, cause in [
        (video, "same.mp4", "is the file that is being read"),
        (video, "folder.mp4", "is a folder"),
        (video, "empty.mp4/out.mp4", "not a directory"),
        (video, "out.avi", "ends in .mp4"),
        ("camera:none", "out.mp4", "is a live source"),
        (videos, "out.mp4", "more than one video"),
        (tmp_path / "folder.mp4", "out.mp4", "holds no videos"),
        (tmp_path / "empty.mp4", "out.mp4", "empty.mp4: the file is empty"),
        (tmp_path / "missing.mp4", "out.mp4", "Cannot read"),
    ]:
        with pytest.raises(InputError, match=cause):
            detector.explain(source, tmp_path / output)
    assert set(tmp_path.iterdir()) == before and video.read_bytes() == content


@pytest.mark.parametrize("stop", [KeyboardInterrupt(), VideoError("the encoder failed")])
def test_a_stop_keeps_the_earlier_file_and_ends_the_threads(
    detector, video, explained, tmp_path, monkeypatch, stop
):
    def write(path, frames, fps, comment):
        path.write_bytes(next(frames)[1])
        raise stop

    (output := tmp_path / "out.explained.mp4").write_bytes(earlier := explained[1].read_bytes())
    monkeypatch.setattr(drawn, "write_timed", write)
    threads = set(threading.enumerate())
    with pytest.raises(type(stop)):
        detector.explain(video, output)
    assert list(tmp_path.iterdir()) == [output] and output.read_bytes() == earlier
    assert not [t for t in set(threading.enumerate()) - threads if "Pool" in t.name]
