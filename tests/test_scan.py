"""`vd scan` on recordings. In most tests a picture's brightness stands in for the network."""

import csv
import json
import shutil
import socket
from dataclasses import replace
from datetime import UTC, datetime

import av
import numpy as np
import pytest
from PIL import Image

import vdlib
from tests.awkward_videos import Clip, encode, packet_spans
from tests.cameras import Scene, web_server
from tests.study import small_params
from tests.test_coverage import draw_scene
from tests.test_explain import save_untrained
from tests.test_video import CASES
from tests.test_video_formats import FORMATS, RAW, outcome, sound
from vdlib.cli.event_csv import EventCsv
from vdlib.cli.main import main
from vdlib.datasets.layouts.custom import list_clips
from vdlib.detector.api import WEIGHTS
from vdlib.detector.results import Event, Notice
from vdlib.detector.scorer import Scorer
from vdlib.models.checkpoint import checkpoint_path, load_checkpoint, save_checkpoint
from vdlib.report.review.page import Review
from vdlib.video import iter_frames, read_video, write_timed, write_video


def lights(path, seconds, bright=(), part=np.s_[:]):
    """Ten frames a second, dark but for `part` of the picture during the `bright` seconds."""
    frames = np.zeros((seconds, 10, 48, 64, 3), np.uint8)
    for second in bright:
        frames[second, :, :, part] = 215
    frames[:, :, 16:32] += 40  # so that it is not blank
    path.parent.mkdir(parents=True, exist_ok=True)
    write_video(path, frames.reshape(-1, 48, 64, 3), 10)
    return path


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A checkpoint that loads quickly. Its threshold of 0.6 is passed by 3/4 and not by 1/4."""
    path = save_untrained("motion", small_params(), tmp_path_factory.mktemp("small"))
    network, card = load_checkpoint(path)
    use = {"threshold": 0.6, "val_calm": (0.9,), "val_violent": (0.2,)}
    save_checkpoint(path, network, replace(card, **use))
    return path


@pytest.fixture
def scored(monkeypatch):
    """Makes brightness the score, and lists the scores that were worked out."""
    scores = []

    def score(self, pixels):
        scores.append(share := (pixels > 127).float().mean().item())
        return share

    monkeypatch.setattr(Scorer, "score", score)
    return scores


@pytest.fixture(scope="module")
def detector(small):
    return vdlib.load_detector(small)


@pytest.fixture
def vd(small, scored, tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder. Gives its exit code, output and standard error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / ".cache")
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def vd(command, *words):
        model = [] if "--model" in words else ["--model", str(small)]
        with pytest.raises(SystemExit) as ending:
            main([command, *model, *map(str, words)])
        return ending.value.code, *capsys.readouterr()

    return vd


def spans(found):
    return [(event["start_s"], event["end_s"]) for event in found["events"]]


def test_every_form_of_output_gives_the_same_events(vd, tmp_path):
    lights(tmp_path / "yard.mp4", 20, [4, 5, 6, 14, 15])
    code, table, said = vd("scan", "yard.mp4", "--csv", "out/events.csv", "--subtitles", ".")
    assert code == 0 and "2 events in 0:00:20.0 of 1 source." in said
    assert [line.split() for line in table.splitlines()] == [
        ["start", "end", "score", "source"],
        ["0:00:04.0", "0:00:07.0", "1.00", "yard.mp4"],
        ["0:00:14.0", "0:00:16.0", "0.75", "yard.mp4"],
    ]
    found = json.loads(vd("scan", "yard.mp4", "--json")[1])
    assert list(found)[:5] == ["source", "duration_s", "score", "violent", "events"]
    assert (found["duration_s"], found["score"], found["violent"]) == (20, 1, True)
    text = (tmp_path / "out/events.csv").read_text()
    rows = [(float(row["start_s"]), float(row["end_s"])) for row in csv.DictReader(text.split())]
    with av.open(str(tmp_path / "yard.vd.srt")) as subtitles:
        cues = [(p.pts / 1e3, (p.pts + p.duration) / 1e3) for p in subtitles.demux() if p.size]
    assert spans(found) == rows == cues == [(4, 7), (14, 16)]
    assert vd("scan", "yard.mp4", "--csv", "-")[1] == text


def test_a_bad_file_is_named_the_rest_is_scanned_and_the_exit_code_says_so(vd, tmp_path):
    lights(tmp_path / "day/b/fight.MP4", 4, [1, 2])
    lights(tmp_path / "day/c.mp4", 3)
    (tmp_path / "day/a.mp4").write_text("<html>")
    (tmp_path / "day/notes.txt").write_text("no video")
    (tmp_path / "empty").mkdir()
    code, out, said = vd("scan", "day", "gone.mp4", "empty", "--json", "--subtitles", "day")
    found = {line["source"]: line for line in map(json.loads, out.splitlines())}
    verdicts = {"day/a.mp4": None, "day/b/fight.MP4": True, "day/c.mp4": False}
    assert {name: f["violent"] for name, f in found.items()} == verdicts | dict.fromkeys(
        ["gone.mp4", "empty"]
    )
    assert code == 1 and "5 sources; 3 not wholly seen" in said
    for words in (
        "day/a.mp4: it is text",
        "gone.mp4: the file does not",
        "empty: the folder holds",
    ):
        assert f"Not seen: {words}" in said
    assert "Possible violence" in (tmp_path / "day/b/fight.vd.srt").read_text()
    assert "No events found" in (tmp_path / "day/c.vd.srt").read_text()


def test_a_damaged_stretch_is_named_with_its_times_and_the_rest_is_scanned(vd, tmp_path):
    data = bytearray(encode(Clip(ticks=range(300), options={"g": "25"})))
    for start, size in packet_spans(bytes(data))[110:160]:
        data[start : start + size] = bytes(size)
    (tmp_path / "holed.mp4").write_bytes(data)
    code, out, said = vd("scan", "holed.mp4", "--json")
    (problem,) = (found := json.loads(out))["problems"]
    assert code == 1 and found["duration_s"] == 12 and "the file is damaged" in said
    assert 4 <= problem["start_s"] <= 110 / 25 and 160 / 25 <= problem["end_s"] <= 8
    assert vd("scan", "holed.mp4", "--json")[:2] == (code, out)  # from what was saved


@pytest.mark.parametrize("name", [name for name in FORMATS if name not in RAW])
def test_whatever_reading_warns_of_is_a_loss(name, tmp_path):
    data, path = sound(name), tmp_path / "clip"
    middle = len(data) // 2
    for variant in (data, data[: middle | 1], data[:middle] + bytes(300) + data[middle + 300 :]):
        path.write_bytes(variant)
        times_s, _, cause = outcome(path)
        if times_s:
            losses = []
            assert tuple(t for t, _ in iter_frames(path, (48, 64), (), losses=losses)) == times_s
            assert bool(losses) == bool(cause)


def test_awkward_files_scan_as_they_read(detector, scored, tmp_path):
    for name, case in CASES.items():
        (tmp_path / "clip").write_bytes(case.data)
        (scan,) = detector.scan_all(tmp_path / "clip")
        too_few = case.outcome == "read" and len(case.indices) < 2
        assert bool(scan.problems) == (case.outcome != "read" or too_few), name
        assert (scan.score is None) == (case.outcome == "refuse" or too_few), name


def test_a_long_pause_and_frames_too_far_apart_are_named(detector, scored, tmp_path):
    times_s = np.r_[0:3:0.1, 60:63:0.1, 66:69:0.1, 72, 75, 78:80:0.1]
    write_timed(
        tmp_path / "a.mp4", ((t, np.dstack([draw_scene(round(7 * t))] * 3)) for t in times_s), 10
    )
    scan = detector.scan(tmp_path / "a.mp4")
    assert list(map(str, scan.problems)) == [
        "from 0:00:03.0 to 0:01:00.0, nothing was recorded",
        "from 0:01:03.0 to 0:01:06.0, nothing was recorded",
        "from 0:01:09.0 to 0:01:18.0, there are too few frames to score",
    ]
    assert scan.duration_s == pytest.approx(80)


def test_the_python_call_raises_for_what_it_cannot_read_and_takes_one_video(detector, videos):
    with pytest.raises(vdlib.VideoError, match="does not exist"):
        detector.scan("gone.mp4")
    with pytest.raises(vdlib.InputError, match="32 videos; `scan_all`"):
        detector.scan(videos)


def test_a_stopped_scan_goes_on_to_the_same_result(detector, scored, tmp_path):
    video, saved = lights(tmp_path / "long.mp4", 60, [10, 11, 50, 51]), tmp_path / "saved"
    whole = detector.scan(video)
    following = detector.follow(video, saved=saved)
    assert next(following).event == whole.events[0]
    following.close()
    (file,) = saved.iterdir()
    done = file.read_text().count("\n") - 1
    file.write_bytes(file.read_bytes()[:-9])  # as a kill may leave it
    scored.clear()
    assert detector.scan(video, saved=saved) == whole
    assert 10 < done < 20 and len(scored) == 59 - done
    assert detector.scan(video, saved=saved) == whole and len(scored) == 59 - done


def test_saved_scores_serve_another_sensitivity_but_no_other_video_or_mask(vd, scored, tmp_path):
    def scan(*words):
        scored.clear()
        return spans(json.loads(vd("scan", "a.mp4", "--json", *words)[1])), len(scored)

    lights(tmp_path / "a.mp4", 9, [3, 4, 5])
    assert scan() == ([(3, 6)], 8)
    assert scan("--sensitivity", "HIGH") == ([(2, 7)], 0)
    assert scan("--sensitivity", "low") == scan("--threshold", "0.9") == ([(4, 5)], 0)
    assert scan("--no-resume") == ([(3, 6)], 8)
    lights(tmp_path / "a.mp4", 9, [3, 4, 5], part=np.s_[:56])
    assert scan() == ([(3, 6)], 8)
    assert scan("--ignore", "0,0,56,48") == ([], 8)


def test_a_calibrated_model_keeps_its_threshold_and_mask(vd, small, tmp_path):
    network, card = load_checkpoint(small)
    save_checkpoint(tmp_path / "base.safetensors", network, replace(card, val_violent=(0.9,)))
    lights(tmp_path / "usual.mp4", 32, [2, 3, 8, 9, 14, 15, 20, 21, 26, 27])
    words = "usual.mp4", "--per-hour", 360, "--ignore", "0,0,9,9", "-o", "door.safetensors"
    code, out, _ = vd("calibrate", "--model", "base.safetensors", *words)
    assert code == 0 and "Threshold: 0.7501" in out and "0 in 0:00:32.0" in out
    assert "at most 337.0 an hour" in out  # -ln(0.05) in 32 s
    door = vdlib.load_detector("door.safetensors")
    assert (door.threshold, door.ignore) == (0.7501, ((0, 0, 9, 9),))
    assert not door.scan("usual.mp4").events
    assert door.scan(lights(tmp_path / "fight.mp4", 9, [3, 4, 5])).events
    assert "none of the footage could be analysed" in vd("calibrate", "gone.mp4")[0]


def test_saved_clips_become_a_dataset_and_labels_outlive_another_scan(vd, tmp_path):
    lights(tmp_path / "=a.mp4", 20, [4, 5, 6, 14, 15])
    vd("scan", "=a.mp4", "--clips", "found")
    sheet = tmp_path / "found/labels.csv"
    rows = list(csv.DictReader(sheet.read_text("utf-8-sig").splitlines()))
    assert [(row["label"], row["group"]) for row in rows] == [("", str(tmp_path / "=a.mp4"))] * 2
    clip = read_video(sheet.parent / rows[0]["path"])
    assert [frame.mean() > 99 for frame in clip.frames] == [0] * 5 + [1] * 30 + [0] * 5
    # As a spreadsheet saves it: other columns, semicolons, and no end to the last line.
    labelled = f"Label;Note;File\r\nfight;é;{rows[0]['path']}\r\ncalm;;{rows[1]['path']}"
    sheet.write_text(labelled, "utf-8-sig", newline="")
    lights(tmp_path / "b.mp4", 8, [2, 3, 4, 5])
    assert "Added 1 to label" in vd("scan", "=a.mp4", "b.mp4", "--clips", "found")[2]
    sheet.write_text(sheet.read_text("utf-8-sig").replace("\n;;b", "\nno;;b"), "utf-8")
    entries = list_clips(sheet, small_params().datasets.custom).entries
    assert [(entry.label, entry.path.is_file()) for entry in entries] == [(1, 1), (0, 1), (0, 1)]


def test_a_name_stays_text(vd, tmp_path):
    name = "=\x1b[2J\udcff\n.mp4"
    shutil.move(lights(tmp_path / "a.mp4", 2, [0, 1]), name)
    code, out, _ = vd("scan", name, "--csv", "e.csv", "--subtitles", "s", "--clips", "c")
    assert code == 0 and "\x1b" not in out and len(out.splitlines()) == 2
    assert (tmp_path / "e.csv").read_text().splitlines()[1].startswith("'= [2J  .mp4,")
    assert json.loads(vd("scan", name, "--json")[1])["source"] == name


def test_two_videos_of_one_name_get_subtitles_each(vd, tmp_path):
    lights(tmp_path / "a/x.mp4", 2, [0, 1]), lights(tmp_path / "b/x.mp4", 2)
    vd("scan", "a/x.mp4", "b/x.mp4", "--subtitles", "s")
    assert sorted(path.name for path in tmp_path.glob("s/*.srt")) == ["x.2.vd.srt", "x.vd.srt"]
    shutil.copy(tmp_path / "a/x.mp4", tmp_path / "a/x.avi")
    vd("scan", "a", "--subtitles", "a")
    assert sorted(path.name for path in tmp_path.glob("a/*.srt")) == [
        "x.avi.vd.srt",
        "x.mp4.vd.srt",
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--csv a.mp4", "should be the name of a .csv file"),
        ("--csv labels.csv", "holds something else than events"),
        ("--report a.mp4", "should be the name of a .html file"),
        ("--clips a.mp4", "should be a folder"),
        ("--json --csv -", "would both be printed"),
        ("--threshold 50", "should be a number from 0 to 1"),
        ("--threshold 0.5 --sensitivity low", "not both"),
        ("--duration 0", "above 0"),
        ("--ignore tv", "LEFT,TOP,RIGHT,BOTTOM"),
        ("--model a.mp4", "is not a vdlib checkpoint"),
    ],
)
def test_a_wrong_option_is_refused_and_writes_over_nothing(vd, tmp_path, words, message):
    (tmp_path / "labels.csv").write_text("path,label\n")
    before = lights(tmp_path / "a.mp4", 2).read_bytes()
    assert message in vd("scan", "a.mp4", *words.split())[0]
    assert (tmp_path / "a.mp4").read_bytes() == before
    assert (tmp_path / "labels.csv").read_text() == "path,label\n"


@pytest.mark.parametrize(
    "playlist",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile '{}'\n",
    ],
)
def test_a_playlist_under_a_videos_name_leads_nowhere(vd, scored, tmp_path, playlist):
    (tmp_path / "other.ts").write_bytes(sound("h264.ts"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        for target in ("other.ts", f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"):
            (tmp_path / "a.mp4").write_text(playlist.format(target))
            code, _, said = vd("scan", "a.mp4")
            assert code == 1 and "playlist" in said and not scored
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("model", ["motion", "gru", "keyframe_cbam", "mil_transformer"])
def test_a_clip_of_one_window_gets_the_score_of_evaluation(model, study, videos, tmp_path):
    small = study({"seeds": [1]})
    small.finetune(model, tmp_path)
    small.splits = small.splits.query("split == 'val'")
    rows, detector = small.predict(tmp_path), vdlib.load_detector(checkpoint_path(tmp_path, 1, 0))
    scans = detector.scan_all(videos / clip for clip in rows["clip"])
    assert [scan.score for scan in scans] == pytest.approx(list(rows["score"]), abs=1e-4)
    assert [scan.violent for scan in scans] == list(rows["score"] >= rows["threshold"])
    assert [scan.duration_s for scan in scans] == pytest.approx(
        small.splits["duration_s"], abs=1e-3
    )
    calm = np.sort(rows.query("label == 0")["score"])
    assert detector.card.val_calm == pytest.approx(calm, abs=1e-3)
    assert 1.3 <= detector.window_s <= 2


def test_the_shipped_model_is_small_and_takes_no_cut_for_a_fight(videos, tmp_path):
    stills = [read_video(path).frames[0] for path in sorted(videos.glob("calm/*_0.mp4"))]
    write_video(tmp_path / "cuts.mp4", (still for still in stills for _ in range(13)), 10)
    detector = vdlib.load_detector(sensitivity="high")
    assert WEIGHTS.stat().st_size < 20e6
    assert (detector.card.model, detector.card.settings["dataset"]) == ("motion", "scfd")
    assert not detector.scan(tmp_path / "cuts.mp4").events


def test_the_shipped_model_still_tells_real_fights(public):
    # It trained on most of these, so this guards the way to its scores and measures nothing.
    detector, root = vdlib.load_detector(), public / "data/scfd"
    fights, others = (
        np.mean([scan.score for scan in detector.scan_all(sorted(folder.iterdir())[::15])])
        for folder in (root / "fight", root / "noFight")
    )
    assert others < 0.4 and fights > 0.6


def test_a_folder_gives_up_videos_of_any_name_and_names_a_link_to_nowhere(vd, tmp_path):
    day = tmp_path / "day"
    shutil.copy(lights(day / "a.mp4", 2), day / "b.mp4.part")
    for folder in ("cam2", "a", "thumbnails"):
        (day / folder).mkdir()
        for number in range(3):
            Image.fromarray(draw_scene()).save(day / folder / f"{number}.jpg")
    shutil.copy(day / "a/0.jpg", day / "logo.jpg")
    (day / "index.dat").write_bytes(bytes(range(256)))
    (day / "share").symlink_to(tmp_path / "unmounted")
    code, out, _ = vd("scan", "day", "x" * 300, "--json")
    seen = {line["source"]: not line["problems"] for line in map(json.loads, out.splitlines())}
    whole = dict.fromkeys(["day/a.mp4", "day/b.mp4.part", "day/cam2"], True)
    assert code == 1 and seen == whole | {"day/share": False, "x" * 300: False}


def test_a_leap_in_a_broadcasts_clock_is_named(detector, scored, tmp_path):
    (tmp_path / "a.ts").write_bytes(encode(Clip("mpegts", ticks=[*range(75), *range(500, 575)])))
    (problem,) = detector.scan(tmp_path / "a.ts").problems
    assert problem.end_s == pytest.approx(3) and "17.0 s are missing" in problem.cause


def test_a_second_track_is_named_and_subtitles_follow_the_files_clock(detector, scored, tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as output:
        tracks = [output.add_stream("libx264", rate=10, width=w, height=48) for w in (96, 64)]
        for track, first in zip(tracks, (50, 0), strict=True):
            for number in range(20):
                frame = av.VideoFrame.from_ndarray(np.dstack([128 + draw_scene() // 2] * 3))
                frame.pts = first + number
                output.mux(track.encode(frame))
            output.mux(track.encode(None))
    scan = detector.scan(tmp_path / "a.mkv")
    assert list(map(str, scan.problems)) == ["only the main one of its 2 video tracks is read"]
    assert "00:00:05,000 --> 00:00:07,000\nPossible violence" in vdlib.to_srt(scan)


def test_a_list_keeps_its_live_events_which_have_the_time_of_their_start(vd, tmp_path):
    end = datetime(2027, 1, 2, 3, 4, 9, tzinfo=UTC)
    EventCsv(tmp_path / "e.csv").add(Notice("door", "end", Event(10, 14, 0.9, 11), end))
    lights(tmp_path / "a.mp4", 2, [0, 1])
    for _ in range(2):
        vd("scan", "a.mp4", "--csv", "e.csv")
    assert (tmp_path / "e.csv").read_text().split()[1:] == [
        "door,10,14,0.9,2027-01-02T03:04:05.000+00:00",
        "a.mp4,0.0,2.0,1.0,",
    ]


def test_a_scan_does_not_take_its_own_clips_or_a_renamed_copy_for_new(vd, tmp_path):
    lights(tmp_path / "a.mp4", 6, [2, 3])
    vd("scan", ".", "--clips", "found")
    shutil.move(tmp_path / "a.mp4", tmp_path / "b.mp4")
    said = vd("scan", ".", "--clips", "found")[2]
    assert "of 1 source" in said and "Added 0 to label" in said


def test_what_cannot_be_saved_is_named_and_the_scan_goes_on(vd, tmp_path):
    (tmp_path / ".cache").write_text("no folder")
    shutil.copy(lights(tmp_path / "b.mp4", 2), tmp_path / (long := "a" * 251 + ".mp4"))
    code, _, said = vd("scan", long, "b.mp4", "--subtitles", "s")
    assert code == 1 and f"Not saved by --subtitles: {long}" in said
    assert said.count("cannot be resumed") == 1 and (tmp_path / "s/b.vd.srt").exists()


@pytest.mark.parametrize(
    "words",
    ["scan --sensitivity {}", "scan --clips {} a.mp4", "explain a.mp4 {}", "export {}.onnx"],
)
def test_a_password_in_the_wrong_place_is_neither_printed_nor_saved(vd, tmp_path, words):
    code, *printed = vd(*words.format("rtsp://admin:hunter2@127.0.0.1:9/door").split())
    assert code and "Error" in f"{code} {printed}" and "hunter2" not in f"{code} {printed}"
    assert not list(tmp_path.iterdir())


def test_explain_writes_over_its_own_output_and_over_no_other_video(vd, tmp_path):
    before = lights(tmp_path / "a.mp4", 2).read_bytes()
    lights(tmp_path / "b.mp4", 2)
    assert "may be footage" in vd("explain", "-o", "a.mp4", "b.mp4")[0]
    assert (tmp_path / "a.mp4").read_bytes() == before
    assert [vd("explain", "b.mp4")[0] for _ in range(2)] == [0, 0]
    assert len(read_video(tmp_path / "b.explained.mp4").frames) == 20


@pytest.mark.parametrize("form", ["--json", "--no-resume"])
def test_a_live_event_is_printed_and_saved_without_the_password(vd, tmp_path, monkeypatch, form):
    def interrupt(self, found):  # as Ctrl-C would, while a line is being handed out
        if isinstance(found, Notice) and found.kind == "start":
            raise KeyboardInterrupt
        add(self, found)

    add = Review.add
    monkeypatch.setattr(Review, "add", interrupt)
    monkeypatch.delenv("http_proxy", raising=False)
    with web_server(tmp_path) as server:
        server.login, server.scenes["door"] = "admin:hunter2", Scene(level=255)
        outputs = "--csv", "e.csv", "--clips", "found", "--report", "page.html", "--duration", 60
        _, out, said = vd("scan", f"http://admin:hunter2@{server.host}/door", form, *outputs)
    name, lines = f"http://admin:***@{server.host}/door", out.splitlines()
    start, end = (line for line in lines if "behind" not in line and "duration_s" not in line)
    if form == "--json":
        assert [json.loads(line)["kind"] for line in (start, end)] == ["start", "end"]
        assert datetime.fromisoformat(json.loads(start)["time"]) < datetime.now(UTC)
        assert json.loads(lines[-1])["violent"]
    else:
        assert [line.split()[2:4] for line in (start, end)] == [["start", name], ["end", name]]
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert sorted(path.suffix for path in files) == [".clips", ".csv", ".csv", ".html", ".mp4"]
    assert all(name.encode() in path.read_bytes() for path in files if path.suffix != ".mp4")
    assert "hunter2" not in f"{out} {said} {files} {[path.read_bytes() for path in files]}"
