"""No output of a scan loses an earlier result, a user's file or another output."""

import csv
import errno
import io
import json
import re
import shutil
import sys
from contextlib import chdir
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vdlib
from tests.test_review import words as read_page_text
from tests.test_scan import detector, lights, scored, small, vd  # noqa: F401
from vdlib.cli.event_csv import EventCsv
from vdlib.cli.findings import Summary
from vdlib.cli.subtitle_files import SubtitleFiles
from vdlib.detector import labelling, writing
from vdlib.detector.drawing.curve import Curve
from vdlib.detector.excerpts import cut_excerpts, write_excerpt
from vdlib.detector.results import Event, Moment, Notice, Problem, Scan
from vdlib.detector.scorer import Scorer
from vdlib.detector.subtitles import parse_events
from vdlib.video import iter_frames, write_timed

# ruff: noqa: F811 (the imported fixtures are parameters)

BEGAN = datetime(2027, 1, 2, 3, 4, 5, tzinfo=UTC)
DISK_FULL = OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture(autouse=True)
def skip_network_work(detector, monkeypatch):
    """Loads the checkpoint once, and renders no heat maps and no excerpts for the page."""
    monkeypatch.setattr(Scorer, "load", lambda *_: detector.scorer)
    monkeypatch.setattr(Scorer, "for_many", lambda scorer: scorer)
    monkeypatch.setattr("vdlib.detector.drawing.heat.Mapper._of_window", lambda *_: [])
    monkeypatch.setattr("vdlib.report.review.page.films_of", lambda *_: None)


@pytest.fixture
def cameras(tmp_path):
    """Two recordings with one file name, and events at 1 to 3 s and at 4 to 6 s."""
    lights(tmp_path / "cam1/1200.mp4", 8, [1, 2])
    lights(tmp_path / "cam2/1200.mp4", 8, [4, 5], part=np.s_[:56])


def read_rows(path, delimiter=","):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines(), delimiter=delimiter))


def read_events(path="e.csv"):
    return [(row["source"], float(row["start_s"]), float(row["end_s"])) for row in read_rows(path)]


def list_names(pattern):
    return sorted(path.name for path in Path().glob(pattern))


def list_sources(stdout):
    return [json.loads(line)["source"] for line in stdout.splitlines()]


def build_scan(path, intervals, problems=()):
    events = [Event(start_s, end_s, 0.9, start_s) for start_s, end_s in intervals]
    return Scan(str(path), 100, 0.9, 0.5, events, list(problems), [], path=path, analysed_s=100)


def write_without_comment(path):
    """Encode a video again as version 0.2.0 did, which stored no comment."""
    write_timed(path, list(iter_frames(path)), 10)


@pytest.mark.parametrize("source", ["cam1/120.mp4", "empty", "cam1/1200.mp4"])
def test_a_scan_that_analyses_nothing_changes_no_output(vd, cameras, source):
    options = "--csv", "e.csv", "--report", "r.html", "--subtitles", "."
    vd("scan", "cam1/1200.mp4", *options)
    expected = {path: path.read_bytes() for path in Path().glob("*.*") if path.is_file()}
    Path("empty").mkdir()
    shutil.rmtree("cam1")
    code, _, stderr = vd("scan", source, *options)
    assert code == 1 and "Nothing was analysed in 1 source" in stderr and "Wrote" not in stderr
    assert {path: path.read_bytes() for path in Path().glob("*.*") if path.is_file()} == expected


def test_only_the_results_that_a_scan_repeats_are_replaced(vd, cameras, tmp_path):
    options = "--csv", "e.csv", "--report", "r.html"
    expected = [("cam1/1200.mp4", 1, 3), ("cam2/1200.mp4", 4, 6)]
    for _ in range(2):
        assert vd("scan", "cam1", "cam2", *options)[0] == 0
        assert read_events() == expected and list_names("*.html") == ["r.html"]
    earlier_page = Path("r.html").read_bytes()
    assert vd("scan", tmp_path / "cam1", "cam3", *options, "--threshold", 0.8)[0] == 1
    assert read_events() == expected[1:]
    assert Path("r.earlier-1.html").read_bytes() == earlier_page
    assert "r.earlier-1.html" in read_page_text(Path("r.html"))
    vd("scan", "cam1", "cam3", *options, "--threshold", 0.8)
    assert list_names("*.html") == ["r.earlier-1.html", "r.html"]


def test_equal_relative_paths_from_two_directories_keep_their_rows(vd, cameras, tmp_path):
    for camera in ["cam1", "cam2"] * 2:
        with chdir(camera):
            vd("scan", "1200.mp4", "--csv", "../e.csv")
    assert read_events() == [("1200.mp4", 1, 3), (str(tmp_path / "cam2/1200.mp4"), 4, 6)]


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_an_interrupted_scan_keeps_earlier_rows_and_its_own(vd, scored, monkeypatch, error):
    def score_until_interrupted(self, pixels):
        if len(scored) >= 20:
            raise error
        return score(self, pixels)

    lights(Path("a.mp4"), 40, [2, 3, 4, 35, 36])
    vd("scan", "a.mp4", "--csv", "e.csv")
    scored.clear()
    score = Scorer.score
    monkeypatch.setattr(Scorer, "score", score_until_interrupted)
    with pytest.raises(error) if error is RuntimeError else chdir("."):
        vd("scan", "a.mp4", "--csv", "e.csv", "--no-resume", "--threshold", 0.9)
    assert read_events() == [("a.mp4", 3, 4), ("a.mp4", 35, 37)]


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 2), st.sets(st.integers(0, 5)), st.integers(0, 6))))
def test_each_interval_keeps_the_result_of_the_last_scan_that_reached_it(runs):
    with TemporaryDirectory() as name:
        directory, expected = Path(name), [set(), set(), set()]
        videos = [directory / f"cam{index}/1200.mp4" for index in range(3)]
        for index, starts, reached in runs:
            starts = {start for start in starts if start < reached}
            expected[index] = starts | {start for start in expected[index] if start >= reached}
            intervals = [(10 * start, 10 * start + 5) for start in sorted(starts)]
            scan = build_scan(videos[index], intervals, [Problem(10 * reached, None, "damaged")])
            notices = [Notice(scan.source, "end", event) for event in scan.events]
            for output in EventCsv(directory / "e.csv"), SubtitleFiles(directory / "s", set()):
                for item in [*notices, scan]:
                    output.add(item)
        EventCsv(directory / "e.csv").close()
        assert sorted(read_events(directory / "e.csv")) == [
            (str(video), 10 * start, 10 * start + 5)
            for video, starts in zip(videos, expected, strict=True)
            for start in sorted(starts)
        ]
        files = [parse_events(path.read_text()) for path in directory.glob("s/*.srt")]
        assert sorted([event.start_s / 10 for event in events] for events in files) == sorted(
            sorted(expected[index]) for index in {run[0] for run in runs}
        )


def test_a_csv_from_a_spreadsheet_keeps_its_layout_and_notes(tmp_path):
    video = tmp_path / "a.mp4"
    lines = [
        "\ufeffNight;;",
        "Note;Source;start_s;end_s;score;time",
        f"café;{video};1;1.003,5;0,7;",
    ]
    (path := tmp_path / "e.csv").write_bytes("\r\n".join([*lines, ";b.mp4;1;2;1;"]).encode())
    EventCsv(path).add(build_scan(video, [(1.5, 3.5), (2008.5, 2009.5)]))
    rows = [f"café;{video};1,5;3,5;0,9;", f";{video};2008,5;2009,5;0,9;", ";b.mp4;1;2;1;", ""]
    assert path.read_bytes().decode().split("\r\n") == lines[:2] + rows


def test_live_rows_of_two_processes_survive_the_rewrite_for_a_recording(tmp_path):
    first, second = EventCsv(tmp_path / "e.csv"), EventCsv(tmp_path / "e.csv")
    first.add(build_scan(tmp_path / "a.mp4", [(1, 2)]))
    second.add(Notice("door", "end", Event(3, 4, 0.9, 3), BEGAN))
    first.add(Notice("yard", "end", Event(5, 6, 0.9, 5), BEGAN))
    first.add(build_scan(tmp_path / "a.mp4", []))
    assert read_events(tmp_path / "e.csv") == [("door", 3, 4), ("yard", 5, 6)]


def test_downloads_with_one_redacted_url_keep_their_rows(cameras, tmp_path):
    for camera, interval in [("cam1", (1, 3)), ("cam2", (4, 6))] * 2:
        scan = build_scan(tmp_path / camera / "1200.mp4", [interval])
        EventCsv(tmp_path / "e.csv").add(replace(scan, source="http://nvr/***", owner=object()))
    expected = [("http://nvr/***", 1, 3), ("http://nvr/*** (2)", 4, 6)]
    assert read_events(tmp_path / "e.csv") == expected


@pytest.mark.parametrize(
    "command",
    [
        "scan a.mp4 --report mine.html",
        "explain a.mp4 -o mine.explained.mp4",
        "calibrate a.mp4 -o mine.safetensors",
        "export mine.onnx",
    ],
)
def test_an_unrelated_file_is_refused_before_the_scan(vd, scored, command):
    lights(Path("a.mp4"), 2)
    (path := Path(command.split()[-1])).write_text("<html>mine</html>")
    assert f"{path} exists and is not" in vd(*command.split())[0]
    assert path.read_text() == "<html>mine</html>" and not scored


def test_a_checkpoint_is_recognised(small):
    assert writing.CHECKPOINT.matches(small) and not writing.ONNX_EXPORT.matches(small)


def test_write_report_replaces_only_a_page_whose_results_it_repeats(detector, scored, tmp_path):
    first, second = (detector.scan(lights(tmp_path / name, 2)) for name in ("a&.mp4", "b.mp4"))
    (path := tmp_path / "r.html").write_text("<html>mine</html>")
    with pytest.raises(vdlib.InputError, match="is not a review page"):
        vdlib.write_report(detector, first, path)
    path.write_text("")
    live = replace(first, path=None, began=BEGAN)
    partial = replace(first, analysed_s=1, problems=[Problem(1, None, "damaged")])
    cases = [(first, first, 0), (first, second, 1), (first, partial, 1), (live, live, 1)]
    for earlier, later, expected_backups in cases:
        for has_ids in (True, False):  # version 0.2.0 wrote none
            vdlib.write_report(detector, earlier, path)
            if not has_ids:
                path.write_text(
                    re.sub(' data-[a-z-]+="[^"]*"', "", path.read_text("utf-8")), "utf-8"
                )
            vdlib.write_report(detector, later, path)
            pages = list(tmp_path.glob("*.html"))
            assert len(pages) == 1 + expected_backups
            for page in pages:
                page.unlink()


def test_each_camera_keeps_its_subtitles_in_any_order_and_after_a_move(vd, cameras, tmp_path):
    for sources in (["cam1"], ["cam2/1200.mp4"], [tmp_path / "cam2", "cam1/../cam1"]):
        vd("scan", *sources, "--subtitles", "s")
    (moved := Path("moved")).mkdir()
    for name in ("cam1", "cam2", "s"):
        shutil.move(name, moved)
    vd("scan", "moved/cam2", "--subtitles", "moved/s")
    starts_s = {p.name: parse_events(p.read_text())[0].start_s for p in moved.glob("s/*.srt")}
    assert starts_s == {"1200.vd.srt": 1, "1200.2.vd.srt": 4}


def test_subtitles_take_neither_another_videos_name_nor_an_edited_file(vd, cameras):
    vd("scan", "cam2", "--subtitles", "cam1")
    assert list_names("cam1/*.srt") == ["1200.2.vd.srt"]
    (edited := Path("cam2/1200.vd.srt")).write_text(text := "1\n0:00:01,0 --> 0:00:02,0\nMine\n")
    vd("scan", "cam2", "--subtitles", "cam2")
    assert edited.read_text() == text and len(list_names("cam2/*.srt")) == 2


def test_each_camera_keeps_its_explained_video(vd, detector, tmp_path):
    lights(Path("cam1/1200.mp4"), 2), lights(Path("cam2/1200.mp4"), 3)
    for source in ("cam1/1200.mp4", "cam2/1200.mp4", tmp_path / "cam1/1200.mp4"):
        assert vd("explain", source)[0] == 0
    frame_counts = {name: len(vdlib.read_video(name).frames) for name in list_names("*.mp4")}
    assert frame_counts == {"1200.explained.mp4": 20, "1200.2.explained.mp4": 30}
    with pytest.raises(vdlib.InputError, match="explains another video"):
        detector.explain("cam2/1200.mp4", "1200.explained.mp4")
    Path("1200.explained.mp4").unlink()
    assert "Wrote 1200.2.explained.mp4" in vd("explain", "cam2/1200.mp4")[2]


class FullStream(io.StringIO):
    def write(self, text):
        raise DISK_FULL


@pytest.mark.parametrize("full", ["csv", "subtitles", "clips", "report", "stdout", "stderr"])
def test_a_full_disk_under_one_output_leaves_the_others_complete(vd, cameras, monkeypatch, full):
    def fail_in_directory(operation):
        def run_or_fail(path=None, *arguments, **options):
            mode = arguments[0] if arguments else options.get("mode", "r" if path else "w")
            if "r" not in mode and full in Path(path or options["dir"]).parts[-4:]:
                raise DISK_FULL
            return operation(*filter(None, [path]), *arguments, **options)

        return run_or_fail

    paths = {
        "csv": "csv/e.csv",
        "subtitles": "subtitles",
        "clips": "clips",
        "report": "report/r.html",
    }
    options = [word for name, path in paths.items() for word in (f"--{name}", path)]
    vd("scan", "cam1", *options)
    earlier = {path: path.read_bytes() for path in Path(full).glob("*")}
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", fail_in_directory(Path.open))
        patch.setattr(writing, "TemporaryFile", fail_in_directory(writing.TemporaryFile))
        if full not in paths:
            patch.setattr(sys, full, FullStream())
        code, stdout, stderr = vd("scan", "cam1", "cam2", *options)
    message = f"Not saved by --{full}" if full in paths else "Standard output is incomplete"
    assert code == 1 and (full == "stderr" or re.search(f"{message}.*no space left", stderr))
    assert {path: path.read_bytes() for path in Path(full).glob("*")} == earlier
    complete = {
        "csv": len(read_events("csv/e.csv")) == 2,
        "subtitles": len(list_names("subtitles/*.srt")) == 2,
        "clips": len(read_rows("clips/labels.csv")) == len(list_names("clips/*.mp4")) == 2,
        "report": "2 events to review" in read_page_text(Path("report/r.html")),
        "stdout": len(stdout.splitlines()) == 3,
        "stderr": "2 events in" in stderr,
    }
    assert [name for name, is_complete in complete.items() if not is_complete] == [full]


def test_a_scan_stops_when_standard_output_fails_and_is_its_only_output(vd, cameras, monkeypatch):
    monkeypatch.setattr(sys, "stdout", FullStream())
    code, _, stderr = vd("scan", "cam1", "cam2")
    assert (code, stderr) == (1, "Standard output is incomplete: no space left on device.\n")


def test_a_row_that_could_not_be_written_is_added_by_the_next_run(vd, cameras, monkeypatch):
    def fail(*_):
        raise DISK_FULL

    with monkeypatch.context() as patch:
        patch.setattr(labelling, "append_lines", fail)
        assert vd("scan", "cam1", "--clips", "found")[0] == 1
    assert vd("scan", "cam2", "--clips", "found")[0] == 0
    assert sorted(row["path"] for row in read_rows("found/labels.csv")) == list_names("found/*.mp4")
    assert len(list_names("found/*.mp4")) == 2


@pytest.mark.parametrize("has_comment", [True, False])
def test_generated_videos_are_scanned_only_when_named(vd, has_comment):
    lights(Path("day/a.mp4"), 4, [1, 2])
    vd("scan", "day", "--clips", "day/found")
    vd("explain", "day/a.mp4", "-o", "day/a.explained.mp4")
    (clip,) = Path().glob("day/found/*.mp4")
    for path in [] if has_comment else [clip, Path("day/a.explained.mp4")]:
        write_without_comment(path)
    code, stdout, stderr = vd("scan", "day", "--json")
    assert (code, list_sources(stdout)) == (0, ["day/a.mp4"]) and "Skipped 2 videos" in stderr
    for source in (clip, clip.parent):
        _, stdout, stderr = vd("scan", source, "--json", "--clips", "day/found")
        assert list_sources(stdout) == [str(clip)] and "Added 0" in stderr
    Path("day/a.mp4").unlink()
    assert vd("scan", "day")[0] == 1
    # Footage is scanned whatever its name and directory.
    footage = ["day/b.explained.mp4", "day/found/b_0_00_01_0_202701081200.mp4"]
    for name in footage:
        lights(Path(name), 2)
    assert list_sources(vd("scan", "day", "--json", "--clips", "day/found")[1]) == footage


def test_a_deleted_labels_csv_is_rebuilt_and_deleted_clips_are_saved_again(vd, cameras):
    vd("scan", "cam1", "cam2", "--clips", "found")
    expected = (path := Path("found/labels.csv")).read_bytes()
    path.unlink()
    assert vdlib.save_clips([], "found").read_bytes() == expected
    for file in [path, *Path().glob("found/*.mp4")]:
        file.unlink()
    vd("scan", "cam1", "cam2", "--clips", "found")
    assert path.read_bytes() == expected and len(list_names("found/*.mp4")) == 2


@pytest.mark.parametrize("released", [False, True])
def test_a_rescan_adds_only_new_incidents(vd, cameras, tmp_path, released):
    lights(Path("cam1/1200.mp4"), 40, [3, 4, 5, 10, 11, *range(20, 36)])
    vd("scan", "cam1", "--clips", "found")
    header, first, _, last = (path := Path("found/labels.csv")).read_text("utf-8").splitlines(True)
    path.write_text(expected := header + (first + last).replace(",,", ",fight,"), "utf-8")
    if released:
        Path("found/.labels.csv.clips").unlink()
        for clip in Path().glob("found/*.mp4"):
            write_without_comment(clip)
    for source, threshold in [("cam1", 0.2), (tmp_path / "cam2/../cam1/1200.mp4", 0.9)]:
        assert vd("scan", source, "--clips", "found", "--threshold", threshold)[0] == 0
        assert path.read_text("utf-8") == expected and len(list_names("found/*.mp4")) == 3
    # Another camera has an incident at the same time, and the first recording grows.
    lights(Path("cam2/1200.mp4"), 8, [3, 4, 5], part=np.s_[:56])
    lights(Path("cam1/1200.mp4"), 50, [3, 4, 5, 10, 11, *range(20, 36), 45, 46])
    vd("scan", "cam1", "cam2", "--clips", "found", "--threshold", 0.2)
    added = [(Path(row["group"]).parent.name, row["when"]) for row in read_rows(path)[2:]]
    assert added == [("cam1", "0:00:44.0"), ("cam2", "0:00:02.0")]


def test_an_incident_whose_clip_and_row_were_deleted_stays_deleted(vd, cameras):
    vd("scan", "cam1", "--clips", "found")
    next(Path().glob("found/*.mp4")).unlink()
    Path("found/labels.csv").write_text("path,label\n")
    assert "Added 0" in vd("scan", "cam1", "--clips", "found", "--sensitivity", "high")[2]


def test_rows_are_rebuilt_from_the_names_of_clips_without_a_sidecar(cameras, tmp_path):
    (excerpt,) = cut_excerpts(tmp_path / "cam1/1200.mp4", [Event(1, 3, 0.9, 2)])
    (directory := tmp_path / "found").mkdir()
    for name in ("a_1_1_02_03_4_0123456789ab.mp4", "door_2027_01_02T03_04_05_ba9876543210.mp4"):
        write_excerpt(directory / name, excerpt)
    rows = read_rows(vdlib.save_clips([], directory))
    assert [(row["group"], row["when"]) for row in rows] == [
        ("a_1", "1:02:03.4"),
        ("door 2027-01-02", "2027-01-02T03:04:05"),
    ]


@pytest.mark.parametrize(
    "command",
    [
        "scan a.mp4 --model a --model b",
        "scan a.mp4 --csv=a.csv --csv b.csv",
        "explain a.mp4 -o a.mp4 --output b.mp4",
        "calibrate a.mp4 --per-hour 1 --per-hour 1",
        "export --threshold 0.1 --threshold 0.2",
    ],
)
def test_a_repeated_single_valued_option_is_a_usage_error(vd, command):
    code, _, stderr = vd(*command.split())
    assert code == 2 and "takes one value, but was given 2 times" in stderr


def test_flags_and_list_options_can_be_repeated(vd):
    options = "--json --json --resume --no-resume --ignore 0,0,9,9 --ignore 9,9,20,20"
    assert vd("scan", lights(Path("a.mp4"), 2), *options.split())[0] == 0


def test_arguments_of_the_wrong_type_are_input_errors(detector, tmp_path):
    for name, call in {
        "scan": lambda: vdlib.to_srt("a.mp4"),
        "found": lambda: vdlib.save_clips("a.mp4", tmp_path),
        "folder": lambda: vdlib.save_clips([], None),
        "detector": lambda: vdlib.write_report([], detector, tmp_path / "r.html"),
        "excerpts": lambda: vdlib.Review(detector, excerpts="3"),
    }.items():
        with pytest.raises(vdlib.InputError, match=f"^{name} should be"):
            call()


def test_offline_time_is_not_reported_as_scanned(detector, tmp_path):
    offline = Scan("door", 600, None, 0.5, [], [Problem(None, None, "refused")], [], BEGAN)
    outage = [Problem(20, 60, "lost")]
    partial = Scan("yard", 60, 0.1, 0.5, [], outage, [], BEGAN, analysed_s=20)
    summary = Summary()
    summary.add(offline)
    assert str(summary).startswith("Nothing was analysed in 1 source;")
    summary.add(partial)
    assert str(summary).startswith("0 events in 0:00:20.0 of 2 sources")
    assert str(summary).endswith("0:10:40.0 not analysed.")
    vdlib.write_report(detector, [offline, partial], tmp_path / "r.html")
    text = read_page_text(tmp_path / "r.html")
    assert "1 of 2 sources, 20.0 s Not analysed10 min 40 s" in text
    assert "20.0 s analysed, 40.0 s not analysed" in text
    assert "Not seen" in vdlib.to_srt(replace(offline, problems=[]))


def test_blank_video_gets_no_all_clear_and_displaces_no_earlier_page(detector, tmp_path):
    moments = [Moment(0, 1, 0.1), Moment(1, 2, 0.1)]
    healthy = Scan("door", 2, 0.1, 0.5, [], [], moments, BEGAN, analysed_s=2)
    blank = replace(healthy, source="yard", problems=[Problem(0, 2, "blank")], analysed_s=0)
    vdlib.write_report(detector, blank, path := tmp_path / "r.html")
    text = read_page_text(path)
    assert "Nothing could be looked at" in text and "0 of 1 source" in text
    assert not re.search("No events|0 events|highest score", text)
    assert "No events" not in vdlib.to_srt(blank)
    vdlib.write_report(detector, healthy, path)
    with pytest.raises(vdlib.InputError, match="nothing was analysed"):
        vdlib.write_report(detector, blank, path)
    assert list(tmp_path.glob("*.html")) == [path]


def test_only_scores_that_reach_the_threshold_are_drawn_inside_a_problem():
    moments = [Moment(index, index + 1, s) for index, s in enumerate([0.1, 0.2, 0.9, 0.3, 0.4])]
    problems = [Problem(None, None, "two tracks"), Problem(1, 3, "blank"), Problem(4, None, "cut")]
    curve = Curve.of(Scan("a.mp4", 5, 0.9, 0.5, [], problems, moments))
    assert [curve.at(index + 0.5) for index in range(5)] == [0.1, None, 0.9, 0.3, None]


@pytest.mark.parametrize("began", [BEGAN, None])
def test_ctrl_c_before_the_last_recording_writes_the_page_for_a_camera(vd, monkeypatch, began):
    def follow_until_interrupted(*_, **__):
        yield Scan("door", 60, 0.9, 0.5, [Event(1, 3, 0.9, 2)], [], [], began, analysed_s=60)
        raise KeyboardInterrupt

    monkeypatch.setattr("vdlib.detector.api.follow_sources", follow_until_interrupted)
    assert vd("scan", "a.mp4", "--report", "r.html")[0] == 130
    assert Path("r.html").exists() == bool(began)
    if began:
        text = read_page_text(Path("r.html"))
        assert "1 event to review" in text and "stopped before it analysed them" in text
