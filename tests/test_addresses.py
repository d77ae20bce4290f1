import random
import string
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vdlib.addresses import escaped, expand_variables, is_address, is_camera, without_secrets
from vdlib.errors import VideoError
from vdlib.opaque import is_opaque
from vdlib.text import short_name

PASSWORDS = ["hunter2", "p@ss", "pa/ss", "pa:ss", "pa ss", "p%40ss", "12/34", "a?b#c", "a@b/c@d"]
PASSWORDS += ["x&key=y", "100%", "pässword", "@", "a@b.c/d"]


@pytest.mark.parametrize("password", PASSWORDS)
@pytest.mark.parametrize("place", ["10.0.0.7:554/door", "cam.example/door?ch=1", "nvr", "[::1]/a"])
def test_a_password_is_starred_and_the_rest_stays_legible(password, place):
    address = f"rtsp://admin:{password}@{place}"
    assert without_secrets(address) == f"rtsp://admin:***@{place}"
    said = f"Cannot read rtsp://admin:***@{place}: it is gone."
    assert without_secrets(f"Cannot read {address}: it is gone.") == said
    assert without_secrets(said) == said
    parts = urlsplit(escaped(address))
    assert unquote(parts.password) == unquote(password)
    assert parts.geturl().rpartition("@")[2] == place


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("rtsp://10.0.0.7/user=admin&password={}&channel=1&stream=0.sdp", "a b@c/d&e"),
        ("rtsp://10.0.0.7/user=admin_password={}_channel=1_stream=0.sdp", "a_b"),
        ("http://nvr:8080/video.cgi?channel=1&pwd={}", "p@ss/word"),
        ("http://cam.example/video.cgi?loginpas={}&ch=2", "p@ss"),
        ("http://cam.example/video?u={0}&p={0}", "x"),
        ("https://example.com/a.mp4?X-Amz-Signature={0}&X-Amz-Expires={0}", "0f%2F"),
        ("https://{}@example.com/a.mp4", "token"),
        ("rtsp:/admin:{}@10.0.0.7/door", "x"),
        ("rtsp//admin:{}@10.0.0.7/door", "x"),
        ("admin:{}@10.0.0.7/door", "p@ss"),
        ("admin:{}@nvr:554/door", "x"),
        ("admin:{}@nvr.local:554", "x"),
        ("//admin:{}@10.0.0.7/door", "x"),
        ("://admin:{}@10.0.0.7/door", "x"),
        ("nvr:8080/video?jwt={}", "x"),
        ("rtsp://admin:{0}@10.0.0.7/a?token={0}", "x"),
        ("rtsp://a:{0}@one/door and 'rtsp://b:{0}@two/gate'", "p@ss"),
    ],
)
def test_secrets_elsewhere_in_an_address_are_starred(form, secret):
    assert without_secrets(form.format(secret)) == form.format("***")


@pytest.mark.parametrize(
    "text",
    [
        "http://10.0.0.7:8080/door@2x.mp4",
        "https://example.com/@someone/a.mp4?ch=1",
        "https://example.com:8443/a@b.mp4",
        "clips/key=1/a@b.mp4",
        r"C:\clips\a@b.mp4",
        "camera:USB Camera",
        "2027-01-08_12:00@door.mp4",
    ],
)
def test_text_with_no_secret_is_left_alone(text):
    assert without_secrets(text) == text


@given(st.text("XZ7@/:?#&=%; .", min_size=1))
def test_no_part_of_any_password_shows(password):
    shown = without_secrets(f"rtsp://admin:{password}@10.0.0.1:554/door")
    assert shown == "rtsp://admin:***@10.0.0.1:554/door"


def test_sources_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert all(map(is_camera, ["0", "camera:FaceTime HD", "/dev/video2"]))
    assert is_address("RTSP://door") and not is_address("C://clips") and not is_camera("0.mp4")
    (tmp_path / "0").mkdir()
    assert not is_camera("0")


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        *((f"https://nvr/a.m3u8?{name}={{}}", "abc") for name in ("jwt", "sid", "session", "code")),
        ("rtsp://nvr/cam/realmonitor?channel=1&sid={}&subtype=0", "a b;c#d&e"),
        ("https://nvr/a.m3u8?stream={}", "9f8e7d6c5b4a"),
        ("https://nvr/a.m3u8?{}", "abc"),
        ("https://nvr/a.m3u8?{}", "dG9rZW4="),
        ("https://nvr/a.m3u8?channel=1&{}&subtype=0", "abc"),
        ("https://nvr/a.m3u8?channel=1#{}", "abc"),
        ("https://nvr/a.m3u8#t={}", "abc"),
        ("https://nvr/a.m3u8;jsessionid={}", "abc"),
        ("rtsp://nvr/door;channel=1;sid={}", "abc"),
        ("rtsps://10.0.0.7:7441/{}", "aB3dE9fGh2JkLm0p"),
        ("https://nvr/hls/{}/index.m3u8", "123e4567-e89b-12d3-a456-426614174000"),
        ("https://nvr/hls/{}/index.m3u8", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl"),
        ("https://nvr/hls/{}.m3u8", "9f8e7d6c5b4a"),
        ("https://nvr/live/{}", "abcd-ef12-ijkl-mn3p"),
        ("https://nvr/live/{}/a.mp4", "s3cr3tT0k3n"),
        ("https://nvr/live/{}/a.mp4", "SECRETTOKEN123456"),
        ("https://nvr/live/{}/a.mp4", "839201746352"),
        ("https://nvr/token/{}/a.mp4", "hello"),
        ("https://nvr/my clips/{}/a.mp4", "9f8e7d6c5b4a"),
        ("${{NVR}}/{0}/a.mp4?sid={0}", "9f8e7d6c5b4a"),
        ("10.0.0.7/video?sid={}", "abc"),
    ],
)
def test_a_token_is_masked_in_every_component(form, secret):
    expected = form.format("***")
    assert without_secrets(form.format(secret)) == expected
    message = f"Cannot read {expected}: it is not found on the server."
    assert without_secrets(message) == message


@pytest.mark.parametrize(
    "path",
    [
        *("Streaming/Channels/101", "cam/realmonitor?channel=1&subtype=0", "h264Preview_01_main"),
        *("axis-media/media.amp?videocodec=h264&resolution=1280x720", "axis-cgi/mjpg/video.cgi"),
        *("ISAPI/Streaming/channels/101/httpPreview", "MediaInput/h264/stream_1", "videoMain"),
        *("live/ch00_0", "ch1/main/av_stream", "onvif1", "profile2/media.smp", "live1.sdp"),
        *("LiveMedia/ch1/Media1", "defaultPrimary", "videostream.cgi", "live/ch01_0", "live.m3u8"),
        *("2026-01-05_120000.mp4", "ch01_20260105120000.mp4", "cam1_20260105T120000Z.mkv"),
        *("2026/01/05/12-00-00.mp4", "Fighting003_x264.mp4", "IMG0001.MOV", "1767614400.ts"),
        *("front-door/playlist_1080p.m3u8", "nightshift/Eingang%20S%C3%BCd.mp4", "${CAMERA_12}"),
        *("back-yard-east-gate.mp4", "Camera01Main", "DSCF0001.AVI", "fi001.mp4"),
    ],
)
def test_an_ordinary_camera_path_is_not_masked(path):
    assert without_secrets(url := f"rtsp://10.0.0.7:554/{path}") == url


@pytest.mark.parametrize(
    "alphabet",
    [
        "0123456789abcdef",
        string.ascii_lowercase + string.digits,
        string.ascii_letters + string.digits,
        string.ascii_letters + string.digits + "-_",
    ],
    ids=["hex", "base36", "base62", "base64url"],
)
def test_at_least_99_percent_of_random_16_character_tokens_are_opaque(alphabet):
    generator = random.Random(0)
    tokens = ["".join(generator.choices(alphabet, k=16)) for _ in range(1000)]
    assert sum(map(is_opaque, tokens)) >= 990


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(
        st.sampled_from(
            [*"@/:?#&=;%. '*", "***", "a", "channel", "key", "9f8e7d6c5b4a", "${A}", "http://"]
        )
    ).map("".join)
)
def test_masking_is_idempotent(suffix):
    masked = without_secrets(f"rtsp://{suffix}")
    assert without_secrets(masked) == masked


def test_a_file_name_derived_from_a_url_has_no_secret():
    assert short_name("https://nvr/9f8e7d6c5b4a.mp4?sid=abc") == "video"
    assert short_name("https://nvr/9f8e7d6c5b4a/door.mp4;sid=a/b#c/d") == "door"


@settings(derandomize=True, deadline=None)
@given(st.text("aZ7ä@/:?#&=%41;+ ${}", min_size=1))
def test_any_value_of_a_variable_reaches_the_server_unchanged(value):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("V", value)
        url = urlsplit(escaped(expand_variables("http://admin:${V}@nvr/a/${V}?sid=${V}&ch=1")))
    assert (url.hostname, url.username, unquote(url.password)) == ("nvr", "admin", value)
    assert unquote(url.path) == f"/a/{value}"
    assert list(map(unquote, url.query.split("&"))) == [f"sid={value}", "ch=1"]


def test_a_leading_variable_is_a_url_only_if_its_value_is_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CAMERA", "rtsp://admin:hunter2@nvr/door")
    monkeypatch.setenv("DIRECTORY", "/recordings")
    monkeypatch.setenv("EMPTY", "")
    assert is_address("${CAMERA}") and without_secrets("${CAMERA}") == "${CAMERA}"
    assert short_name("${CAMERA}") == "CAMERA"
    assert not is_address("${DIRECTORY}/a.mp4") and not is_address("clips/${CAMERA}")
    with pytest.raises(VideoError, match="EMPTY is empty"):
        expand_variables("${EMPTY}")
    (tmp_path / "${CAMERA}").touch()
    assert not is_address("${CAMERA}")
