"""The review page, from real scans and made-up ones, on disk and in a browser."""

import base64
import gc
import html
import os
import re
import shutil
import subprocess
import sys
import tempfile
import weakref
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest

from tests.lamps import FPS, LAMP, lamp_detector, lamp_video, own_detector, played, warmth
from tests.study import ROOT
from tests.test_explain import NO_CONVOLUTION
from vdlib import read_video
from vdlib.detector.events import events_of
from vdlib.detector.excerpts import cut_excerpts
from vdlib.detector.results import Moment, Notice, Problem, Scan
from vdlib.errors import InputError
from vdlib.report.review import page as review
from vdlib.report.review.page import Review, write_report

MARKUP = "\"'><img src=x onerror=alert(1)> {{7*7}} &amp; " + "暴力" * 30 + ".mp4"
BEGAN = datetime(2026, 3, 1, 23, 59, 50, tzinfo=timezone(timedelta(hours=2)))


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return lamp_detector(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def scans(detector, tmp_path_factory):
    """The lamp's brightness orders the events: b, a, b."""
    folder = tmp_path_factory.mktemp("videos")
    lamp_video(folder / "a.mp4", 8, {(2, 6): 210})
    lamp_video(folder / "b.mp4", 16, {(2, 6): 190, (10, 14): 255})
    lamp_video(folder / "calm.mp4", 2, {})
    (folder / "empty.mp4").touch()
    a, b, calm, empty = detector.scan_all(folder)
    gap = Problem(0.5, 1.0, "the picture is <damaged>")
    return [replace(a, source=MARKUP), b, replace(calm, problems=[gap]), empty]


@pytest.fixture(scope="module")
def report(detector, scans, tmp_path_factory):
    write_report(detector, scans, path := tmp_path_factory.mktemp("page") / "new" / "page.html")
    return path


@pytest.fixture
def opened(browser):
    """Opens a page offline, and fails the test if that page errs or asks for anything."""
    faults, pages = [], []

    def open_page(path, width=1280, **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
        allowed = ("data:", path.as_uri())
        page.on("request", lambda ask: ask.url.startswith(allowed) or faults.append(ask.url))
        page.goto(path.as_uri())
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


def written(detector, items, folder, **options):
    page = Review(detector, **options)
    for item in items:
        page.add(item)
    page.write(folder / "page.html")
    return folder / "page.html"


def words(path):
    body = path.read_text("utf-8").partition("<body>")[2].partition("<script>")[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", "", body)).split())


def films(path):
    """Each video of the page as a file: with heat and without, event after event."""
    found = re.findall('src="data:video/mp4;base64,([^"]*)"', path.read_text("utf-8"))
    files = [path.with_name(f"{number}.mp4") for number in range(len(found))]
    for file, text in zip(files, found, strict=True):
        file.write_bytes(base64.b64decode(text))
    return files


def made_up(name, scores, **more):
    moments = [Moment(second, second + 1, score) for second, score in enumerate(scores)]
    events = events_of(moments, 0.5, 2)
    scan = Scan(name, len(scores), max(scores), 0.5, events, [], moments, analysed_s=len(scores))
    return replace(scan, **more)


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_fits_and_every_excerpt_plays_strongest_first(opened, report, scans, width):
    page, (a, b, *_) = opened(report, width), scans
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert not page.locator("img, [onerror]").count()
    expected = [(b, b.events[1]), (a, a.events[0]), (b, b.events[0])]
    for card, (scan, event) in zip(page.locator(".event").all(), expected, strict=True):
        assert card.locator("bdi").text_content() == scan.source
        assert f"score {event.score:.2f}" in card.inner_text()
        assert f"0:00:{event.start_s:04.1f} to 0:00:{event.end_s:04.1f}" in card.inner_text()
        length_s = pytest.approx(event.end_s - event.start_s + 1, abs=0.15)
        assert played(card.locator("video:visible")) == (320, length_s)
    assert (
        page.evaluate("[...document.querySelectorAll('video')].filter(v => !v.paused).length") == 1
    )


def test_a_timeline_leads_to_its_excerpt_whose_heat_can_be_switched_off(opened, report):
    page = opened(report)
    plot = page.locator("#source-2 .plot")
    size = plot.bounding_box()
    plot.click(position={"x": size["width"] * 4 / 16, "y": size["height"] / 2})
    assert page.evaluate("document.querySelector(':target').id") == "event-3"

    heat, plain = page.locator("#event-3 video").all()
    played(heat)
    heat.evaluate("video => { video.pause(); video.currentTime = 2; }")
    page.locator("#event-3").get_by_label("Heat map").uncheck()
    assert plain.is_visible() and not heat.is_visible()
    assert plain.evaluate("video => video.currentTime") == pytest.approx(2)
    assert played(plain)[0] == 320


def test_without_scripts_the_heat_shows_and_no_dead_switch(opened, report):
    page = opened(report, java_script_enabled=False)
    assert page.locator("video:visible").count() == 3
    assert not page.locator(".switch:visible").count()


def test_one_film_has_heat_on_the_cause_and_the_other_has_none(report):
    heat, plain = (warmth(read_video(file).frames[:, -240:]) for file in films(report)[:2])
    middle = heat[len(heat) // 2]
    assert middle[LAMP].mean() > 40 and middle[10:, :120].max() < 8 and plain[:, 10:].max() < 8


def test_the_top_says_what_was_scanned_and_what_was_not(report, scans):
    top = words(report).partition("Timelines score")[0]
    for text in [
        "3 events to review, in 2 sources",
        "for a person to review",
        "3 of 4 sources, 26.0 s",
        "Modellamp (seed1_fold0.safetensors",
        "Threshold0.5",
        "1 source could not be read, and 1 source had problems",
        f"{scans[3].source}: the file is empty",
        f"{scans[2].source}: from 0:00:00.5 to 0:00:01.0, the picture is <damaged>",
    ]:
        assert text in top
    assert '<i style="left:25.0%;width:25.0%">' in report.read_text("utf-8")


@pytest.mark.parametrize(
    ("chosen", "headline"),
    [
        ([], "Nothing could be looked at"),
        ([3], "Nothing could be looked at"),
        ([2], "No events in the footage that could be looked at"),
        ([4], "No events in 1 source "),
    ],
)
def test_silence_is_claimed_only_for_what_was_seen(detector, scans, tmp_path, chosen, headline):
    known = [*scans, made_up("calm", [0.1, 0.2])]
    assert headline in words(written(detector, [known[place] for place in chosen], tmp_path))


def test_names_that_cannot_be_printed_are_spelt_out(detector, tmp_path):
    name = os.fsdecode(b"caf\xe9") + "\x00\x1b\n\u202e</script>\ud800.mp4"
    scan = made_up(name, [0.9], problems=[Problem(None, None, name)])
    text = words(written(detector, [scan], tmp_path))
    assert text.count(r"caf\xe9\x00\x1b\n\u202e</script>\ud800.mp4") == 4


def test_ten_hours_stay_small_and_keep_their_one_peak(opened, detector, tmp_path):
    scores = np.random.default_rng(0).uniform(0, 0.3, 36_000)
    scores[27_000] = 0.9
    path = written(detector, [made_up("long", scores.tolist())], tmp_path)
    assert path.stat().st_size < 20_000 and "10 h 0 min" in words(path)
    page = opened(path, 360)
    box = page.locator("path.flagged").evaluate("p => { const b = p.getBBox(); return [b.x, b.y] }")
    assert box == [0.75 * 500, 10] and page.locator(".plot a").bounding_box()["width"] >= 10


def test_a_thousand_sources_are_all_there_and_a_link_unfolds_its_own(opened, detector, tmp_path):
    scans = [made_up(f"camera {n}", [0.1, 0.5 + n / 2001, 0.1]) for n in range(1000)]
    path = written(detector, scans, tmp_path)
    assert path.stat().st_size < 1_500_000
    assert "Only the strongest 100 of 1,000 events have an excerpt" in words(path)
    page = opened(path, 360)
    counts = [page.locator(part).count() for part in (".source", ".event", "tbody tr")]
    assert counts == [1000, 100, 900] and not page.locator("#source-901").is_visible()
    page.locator("#event-100 a").click()
    assert page.locator("#source-901 bdi").inner_text() == "camera 900"
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize(("limit", "kept"), [("excerpts", 2), ("excerpts", 0), ("bytes", 1)])
def test_only_the_strongest_get_excerpts_and_the_rest_are_listed(
    detector, scans, tmp_path, monkeypatch, limit, kept
):
    if limit == "bytes":
        monkeypatch.setattr(review, "MAX_BYTES", 1)
    path = written(detector, scans, tmp_path, excerpts=kept if limit == "excerpts" else 100)
    rows = re.findall(r'<tr id="event-(\d)"', path.read_text("utf-8"))
    assert len(films(path)) == 2 * kept and rows == list("123"[kept:])


def test_a_file_that_is_gone_or_shorter_costs_only_its_excerpts(detector, scans, tmp_path):
    a, b, *_ = scans
    shorter = lamp_video(tmp_path / "shorter.mp4", 8, {(2, 6): 190})
    moved = [replace(a, path=tmp_path / "gone.mp4"), replace(b, path=shorter)]
    path = written(detector, moved, tmp_path)
    assert len(films(path)) == 2 and words(path).count("No excerpt: ") == 2
    assert "No excerpt: the file no longer holds this part. Event 1" in words(path)


@pytest.mark.parametrize("moments", [True, False])
def test_live_footage_is_shelved_not_held_and_shown_by_the_clock(
    detector, scans, tmp_path, monkeypatch, moments
):
    monkeypatch.setattr(tempfile, "tempdir", str(shelf := tmp_path / "shelf"))
    shelf.mkdir()
    page, b, held = Review(detector, excerpts=1), scans[1], []
    for excerpt in cut_excerpts(b.path, b.events):
        page.add(Notice("door", "start", excerpt.event))
        page.add(Notice("door", "end", excerpt.event, excerpt=excerpt))
        held.append(weakref.ref(excerpt))
    del excerpt
    lost = Problem(14, None, "the connection was lost")
    live = replace(b, source="door", path=None, began=BEGAN, problems=[lost])
    page.add(live if moments else replace(live, moments=[]))
    page.write(path := tmp_path / "page.html")

    start_s, end_s = b.events[1].start_s, b.events[1].end_s
    assert f"2026-03-02 00:00:{start_s - 10:02.0f} to 00:00:{end_s - 10:02.0f}" in words(path)
    assert "from 2026-03-02 00:00:04 to the end, the connection was lost" in words(path)
    assert ("scores between events were not kept" in words(path)) != moments
    heat, plain = (read_video(file).frames[:, -240:] for file in films(path))
    assert len(plain) == (end_s - start_s + 1) * FPS and plain[2 * FPS][LAMP].mean() > 245
    assert warmth(heat[2 * FPS][LAMP]).mean() > 40
    assert not any(excerpt() for excerpt in held) and len(list(shelf.glob("vd-*/*"))) == 1
    del page
    gc.collect()
    assert not list(shelf.glob("vd-*"))


def test_a_scan_that_was_stopped_keeps_its_events_and_says_so(detector, scans, tmp_path):
    text = words(written(detector, [Notice("cut.mp4", "end", scans[0].events[0])], tmp_path))
    assert "1 event to review" in text and "the scan was stopped before it ended" in text


def test_a_model_without_maps_still_has_excerpts(scans, tmp_path):
    path = written(own_detector(tmp_path, "flat", NO_CONVOLUTION), scans[:1], tmp_path)
    assert len(films(path)) == 1 and "There are no heat maps" in words(path)


def test_the_page_never_replaces_a_video_or_a_folder(detector, scans, tmp_path):
    video = shutil.copy(scans[0].path, tmp_path / "video")
    for path, cause in [
        (video, "is not a review page"),
        (scans[0].path, "should be a page"),
        (tmp_path, "is a folder"),
        (video / "page.html", "not a directory"),
    ]:
        with pytest.raises(InputError, match=cause):
            write_report(detector, [replace(scans[0], path=video)], path)
    assert list(tmp_path.iterdir()) == [video] and video.read_bytes() == scans[0].path.read_bytes()


def test_it_imports_nothing_of_the_study_report():
    code = "import sys, vdlib.report.review.page; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    modules = set(run.stdout.split())
    assert "vdlib.report.review.page" in modules
    assert not modules & {"matplotlib", "statsmodels", "vdlib.report.page", "vdlib.report.section"}
