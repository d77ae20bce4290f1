"""HLS playlists on a loopback web server. A frame's brightness identifies its segment."""

import threading
from contextlib import ExitStack
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pytest
import trustme
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from tests.cameras import FPS, web_server, write_video
from vdlib.errors import VideoError
from vdlib.video.stream import connect, playback, segments
from vdlib.video.stream.clock import now_s
from vdlib.video.stream.feed import Feed, LiveFrame

SEGMENT_S = 0.5
FRAMES_PER_SEGMENT = FPS // 2
LEVEL_STEP = 20
END = "#EXT-X-ENDLIST"

pytestmark = pytest.mark.filterwarnings("error:The demuxer did not use")


@pytest.fixture(autouse=True)
def disable_delays(monkeypatch):
    """Times come from the playlist, so the tests need neither pacing nor a fast machine."""
    monkeypatch.setattr(playback.Player, "_wait_until_due", lambda self, time_s: False)
    monkeypatch.setattr(segments, "RETRY_DELAYS_S", (0, 0))
    monkeypatch.setattr("vdlib.video.stream.feed._MAX_LAG_S", 60)


def write_segments(directory, count=10, **options):
    levels = np.repeat(LEVEL_STEP * np.arange(1, count + 1), FRAMES_PER_SEGMENT)
    return write_video(directory / "a.m3u8", levels, hls_time="0.5", hls_list_size="0", **options)


@pytest.fixture
def web(tmp_path):
    write_segments(tmp_path)
    with web_server(tmp_path) as server:
        yield server


def create_playlist(*entries, first_number=0):
    """An entry is a tag, a URI, or the index of a segment."""
    lines = ["#EXTM3U", "#EXT-X-TARGETDURATION:0.5", f"#EXT-X-MEDIA-SEQUENCE:{first_number}"]
    for entry in entries:
        line = f"a{entry}.ts" if isinstance(entry, int) else entry
        lines += [line] if line.startswith("#") else [f"#EXTINF:{SEGMENT_S},", line]
    return 200, {}, "\n".join(lines).encode()


@dataclass
class Result:
    """Times are relative to the start of the first frame or gap."""

    segment_indices: list = field(default_factory=list)  # for each frame
    times_s: list = field(default_factory=list)
    gaps_s: list = field(default_factory=list)
    causes: list = field(default_factory=list)
    error: str | None = None


def create_feed(url):
    return Feed(url, 32, now_s() - 1, threading.Event())


def read_playlist(source):
    result, start_s = Result(), None
    try:
        for item in (create_feed(source) if isinstance(source, str) else source).frames():
            start_s = start_s or (item.time_s if isinstance(item, LiveFrame) else item.start_s)
            if isinstance(item, LiveFrame):
                result.segment_indices.append(round(item.picture.mean() / LEVEL_STEP) - 1)
                result.times_s.append(item.time_s - start_s)
            else:
                gap_s = round(item.start_s - start_s, 3), round(item.end_s - start_s, 3)
                result.gaps_s.append(gap_s)
                result.causes.append(item.cause)
    except VideoError as error:
        result.error = error.cause
    return result


def assert_played(result, indices, positions=None):
    """Every frame of the segments `indices` was read, at the times of `positions`."""
    assert result.segment_indices == np.repeat(indices, FRAMES_PER_SEGMENT).tolist()
    starts_s = SEGMENT_S * np.array(range(len(indices)) if positions is None else positions)
    expected_s = np.add.outer(starts_s, np.arange(FRAMES_PER_SEGMENT) / FPS).ravel()
    assert result.times_s == pytest.approx(expected_s, abs=1e-3)


@pytest.mark.parametrize("missing", [[], [0], [4], [9], [8, 9], list(range(1, 9)), list(range(8))])
def test_each_missing_segment_is_a_gap_with_its_times(web, tmp_path, missing):
    for index in missing:
        (tmp_path / f"a{index}.ts").unlink()
    result = read_playlist(f"http://{web.host}/a.m3u8")
    present = [index for index in range(10) if index not in missing]
    assert_played(result, present, present)
    assert result.gaps_s == [(index * SEGMENT_S, (index + 1) * SEGMENT_S) for index in missing]
    assert result.error is None and all("not found" in cause for cause in result.causes)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((503, {}, b""), "HTTP 503"),
        ((200, {}, b""), "not a video"),
        ((200, {}, b"<html>Please log in</html>"), "not a video"),
        ((200, {"Content-Length": 9000}, bytes(188)), "cut short"),
    ],
)
def test_a_failed_segment_is_a_gap(web, answer, cause):
    web.answers |= {"a1.ts": answer, "b.m3u8": create_playlist(0, 1, 2, END)}
    result = read_playlist(f"http://{web.host}/b.m3u8")
    assert_played(result, [0, 2], [0, 2])
    assert result.gaps_s == [(0.5, 1.0)] and cause in result.causes[0]


def test_a_segment_shorter_than_declared_leaves_a_gap(web):
    web.answers["b.m3u8"] = 200, {}, f"#EXTM3U\n#EXTINF:2,\na0.ts\n{END}".encode()
    result = read_playlist(f"http://{web.host}/b.m3u8")
    assert (result.gaps_s, result.causes) == ([(0.5, 2.0)], [playback.TRUNCATED_SEGMENT])


def test_a_transient_failure_and_a_discontinuity_leave_no_gap(web):
    web.queued_answers["a8.ts"] = [(503, {}, b"")]
    tag = "#EXT-X-DISCONTINUITY"
    web.answers["b.m3u8"] = create_playlist(7, 8, tag, 0, 1, tag, 9, 3, END)
    result = read_playlist(f"http://{web.host}/b.m3u8")
    assert_played(result, [7, 8, 0, 1, 9, 3])
    assert result.gaps_s == [] and result.error is None


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        (("gone.ts", END), "not found"),
        (("gone.ts",), "not found"),
        ((END,), "no segments"),
        (("#EXTINF:soon,",), "malformed"),
        (('#EXT-X-KEY:METHOD=SAMPLE-AES,URI="key"', 0, END), "not supported"),
    ],
)
def test_a_playlist_without_a_readable_segment_is_an_error(web, entries, cause):
    web.answers["b.m3u8"] = create_playlist(*entries)
    assert cause in read_playlist(f"http://{web.host}/b.m3u8").error


def test_a_live_playlist_reports_expired_and_missing_segments(web, tmp_path, monkeypatch):
    monkeypatch.setattr(playback, "_PREFETCH_SEGMENT_COUNT", 10)
    (tmp_path / "a7.ts").unlink()
    web.queued_answers["b.m3u8"] = [create_playlist(0, 1, 2), (503, {}, b"")]
    web.answers["b.m3u8"] = create_playlist(6, 7, 8, END, first_number=6)
    result = read_playlist(f"http://{web.host}/b.m3u8")
    assert_played(result, [1, 2, 6, 8], [0, 1, 5, 7])
    assert result.gaps_s == [(1.0, 2.5), (3.0, 3.5)] and "expired" in result.causes[0]


def test_a_gap_tag_is_a_gap_unless_it_pads_the_start_of_a_live_playlist(web):
    tag = "#EXT-X-GAP"
    web.queued_answers["b.m3u8"] = [create_playlist(tag, 0, 1)]
    web.answers["b.m3u8"] = create_playlist(tag, 0, 1, tag, 2, 3, END)
    result = read_playlist(f"http://{web.host}/b.m3u8")
    assert_played(result, [1, 3], [0, 2])
    assert result.gaps_s == [(0.5, 1.0)]


def test_playback_recovers_from_a_delay_without_a_burst(monkeypatch):
    monkeypatch.undo()
    clock = SimpleNamespace(time_s=0.0)
    monkeypatch.setattr(playback, "now_s", lambda: clock.time_s)

    def advance_clock(duration_s):
        clock.time_s += duration_s

    player, release_times_s = playback.Player(SimpleNamespace(wait=advance_clock)), []
    for index in range(200):
        advance_clock(2 if index == 10 else 0)
        player._wait_until_due(index / 10)
        release_times_s.append(clock.time_s)
    assert np.diff(release_times_s).min() == pytest.approx(0.1 / 1.25)
    assert release_times_s[-1] == pytest.approx(19.9)


def test_a_pause_in_publishing_is_a_gap(web):
    web.queued_answers["b.m3u8"] = [create_playlist(0)] * 8
    web.answers["b.m3u8"] = create_playlist(0, 1, END)
    result = read_playlist(f"http://{web.host}/b.m3u8")
    assert result.causes == [playback.PAUSED]
    assert result.gaps_s[0] == pytest.approx((0.5, result.times_s[FRAMES_PER_SEGMENT]), abs=1e-3)


def test_a_stalled_playlist_is_not_replayed_after_reconnecting(web, monkeypatch):
    monkeypatch.setattr(connect, "PLAYLIST_STALL_S", 0)
    web.answers["b.m3u8"] = create_playlist(0, 1)
    result = read_playlist(feed := create_feed(f"http://{web.host}/b.m3u8"))
    assert_played(result, [0, 1])
    assert "stalled" in result.error
    assert read_playlist(feed).times_s == []
    web.answers["b.m3u8"] = create_playlist(0, 1, 2, END)
    assert_played(read_playlist(feed), [2])


def test_a_restarted_playlist_ends_the_connection(web):
    web.queued_answers["b.m3u8"] = [create_playlist(5, 6, first_number=5)]
    web.answers["b.m3u8"] = create_playlist(0)
    assert read_playlist(f"http://{web.host}/b.m3u8").error == "the playlist restarted"


@pytest.mark.parametrize("segment_type", ["mpegts", "fmp4"])
def test_byte_ranges_are_read(web, tmp_path, segment_type):
    write_segments(tmp_path, 3, hls_flags="single_file", hls_segment_type=segment_type)
    assert_played(read_playlist(f"http://{web.host}/a.m3u8"), [0, 1, 2])


@pytest.fixture
def start_https_server(tmp_path, monkeypatch):
    """Serves encrypted fragmented MP4 segments, their key and their init section."""
    authority, key = trustme.CA(), bytes(range(16))
    authority.cert_pem.write_to_path(tmp_path / "trusted.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "trusted.pem"))
    write_segments(tmp_path, 2, hls_segment_type="fmp4")
    (tmp_path / "key").write_bytes(key)
    for index in range(2):
        data = (path := tmp_path / f"a{index}.m4s").read_bytes()
        padding_length = 16 - len(data) % 16
        encryptor = Cipher(algorithms.AES(key), modes.CBC(index.to_bytes(16))).encryptor()
        path.write_bytes(encryptor.update(data + bytes([padding_length]) * padding_length))
    with ExitStack() as stack:

        def start_server(is_trusted=True):
            certificate = (authority if is_trusted else trustme.CA()).issue_cert("127.0.0.1")
            return stack.enter_context(web_server(tmp_path, certificate))

        yield start_server


def read_encrypted_playlist(server, **base_urls):
    """`base_urls` moves the resource of that name to another location."""

    def get_uri(resource, name):
        return base_urls.get(resource, "") + name

    variants = {"gone.m3u8": "32x24", get_uri("variant", "b.m3u8"): "64x48"}
    lines = [f"#EXT-X-STREAM-INF:RESOLUTION={size}\n{uri}" for uri, size in variants.items()]
    server.login = "admin:hunter2"
    server.answers["entry"] = 302, {"Location": get_uri("redirect", "master.m3u8")}, b""
    server.answers["master.m3u8"] = create_playlist(*lines)
    tags = [f'#EXT-X-MAP:URI="{get_uri("init", "init.mp4")}"']
    tags += [f'#EXT-X-KEY:METHOD=AES-128,URI="{get_uri("key", "key")}"']
    uris = [get_uri("segment", f"a{index}.m4s") for index in range(2)]
    server.queued_answers["b.m3u8"] = [create_playlist(*tags, uris[0])]
    server.answers["b.m3u8"] = create_playlist(*tags, *uris, END)
    return read_playlist(f"https://{server.login}@{server.host}/entry")


def test_every_request_trusts_ssl_cert_file_and_authenticates(start_https_server):
    result = read_encrypted_playlist(server := start_https_server())
    assert_played(result, [0, 1])
    assert result.error is None and server.requests.count("key") == 1


def test_another_origin_receives_no_credentials(start_https_server):
    server, other = start_https_server(), start_https_server()
    assert_played(read_encrypted_playlist(server, segment=f"https://{other.host}/"), [0, 1])
    other.login = "admin:hunter2"
    assert "password" in read_encrypted_playlist(server, segment=f"https://{other.host}/").error
    assert other.authorizations == [None] * 3


@pytest.mark.parametrize("resource", ["redirect", "variant", "init", "key", "segment"])
def test_no_request_goes_to_an_unverified_server_or_a_file(start_https_server, tmp_path, resource):
    server, untrusted = start_https_server(), start_https_server(is_trusted=False)
    with web_server(tmp_path) as plaintext:
        for base_url, cause in [
            (f"https://{untrusted.host}/", "certificate is not trusted"),
            (f"http://{plaintext.host}/", "not https"),
            (f"{tmp_path.as_uri()}/", "not https"),
        ]:
            result = read_encrypted_playlist(server, **{resource: base_url})
            assert cause in result.error and result.times_s == []
    assert untrusted.requests == plaintext.requests == []
