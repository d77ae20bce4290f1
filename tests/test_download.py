"""Files on a loopback web server: classification, retries, authentication and variables."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cameras import DIGEST_CHALLENGE, Scene, free_port, web_server, write_video
from vdlib.errors import VideoError
from vdlib.video.stream import connect, download, fetch, http_auth
from vdlib.video.stream.clock import now_s
from vdlib.video.stream.feed import Feed
from vdlib.video.stream.receive import NOT_LIVE

UNAVAILABLE = 503, {}, b""


@pytest.fixture
def web(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "RETRY_DELAYS_S", (0.01,) * 4)
    with web_server(tmp_path) as server:
        yield server


@pytest.fixture
def content(tmp_path):
    return write_video(tmp_path / "a.mp4", range(200)).read_bytes()


def test_a_recording_is_downloaded_whole_and_a_stream_is_not(web, tmp_path):
    web.login = "admin:p@ss/w:rd %"
    base, copy = f"http://{web.login}@{web.host}", tmp_path / "copy"
    whole = write_video(tmp_path / "a b.mp4", range(200)).read_bytes()
    web.answers["no_length"] = 200, {}, whole
    for name in "a b.mp4", "no_length":
        assert fetch(f"{base}/{name}", copy) and copy.read_bytes() == whole
        copy.unlink()
    web.scenes["door"] = Scene()
    web.answers["endless.ts"] = 200, {}, write_video(tmp_path / "a.ts", range(40)).read_bytes()
    unreachable = f"127.0.0.1:{free_port()}/a"
    for address in f"{base}/door", f"{base}/endless.ts", f"http://{unreachable}":
        assert not fetch(address, copy) and not copy.exists()
    assert not fetch(f"rtsp://{unreachable}", copy)


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("http://admin:hunter2@HOST/short", "cut short"),
        ("http://admin:hunter2@HOST/shorter", "cut short"),
        ("http://admin:hunter2@HOST/", "web page"),
        ("http://admin:hunter2@HOST/gone?pwd=hunter2", "not found"),
        ("http://other:hunter2@HOST/short", "password is wrong"),
        ("ftp://admin:hunter2@HOST/a.mp4", "not supported"),
        ("file:///a.mp4", "not supported"),
        ("concat://a.mp4|b.mp4", "not supported"),
    ],
)
def test_what_cannot_be_fetched_is_refused_without_its_secret(web, tmp_path, address, cause):
    web.login = "admin:hunter2"
    web.answers["short"] = 200, {"Content-Length": 900_000}, bytes(500_000)
    web.answers["shorter"] = 200, {"Content-Length": 900_000}, bytes(50)
    with pytest.raises(VideoError, match=cause) as caught:
        fetch(address.replace("HOST", web.host), tmp_path / "copy")
    assert "hunter2" not in str(caught.value) and not (tmp_path / "copy").exists()
    assert caught.value.__context__ is caught.value.__cause__ is None


@pytest.mark.parametrize("failure", ["503", "429", "truncated", "timeout", "slow"])
def test_a_file_is_downloaded_after_a_transient_failure(
    web, tmp_path, content, monkeypatch, failure
):
    headers = {"Content-Length": len(content)}
    monkeypatch.setattr(connect, "STALL_S", 0.5)
    monkeypatch.setattr(download, "READ_TIMEOUT_S", 0.5 if failure == "timeout" else 30)
    web.queued_answers["a.mp4"] = {
        "503": [UNAVAILABLE] * 4,
        "429": [(429, {}, b"")],
        "truncated": [(200, headers, content[:-1]), UNAVAILABLE],
        "timeout": [(200, headers, content, 30)],
        "slow": [(200, headers, content, 0.7)],
    }[failure]
    assert fetch(f"http://{web.host}/a.mp4", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == content
    assert failure != "slow" or web.requests == ["a.mp4"]


def test_a_known_file_that_keeps_failing_is_an_error_and_never_live(web, tmp_path, content):
    web.queued_answers["a.mp4"] = [(200, {"Content-Length": len(content)}, content[:-1])]
    web.answers["a.mp4"] = UNAVAILABLE
    with pytest.raises(VideoError, match="HTTP 503"):
        fetch(f"http://{web.host}/a.mp4", tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


def test_a_file_that_appears_after_the_retries_is_reported_and_not_played(web, tmp_path, content):
    web.queued_answers["a.mp4"] = [UNAVAILABLE] * 5
    url = f"http://{web.host}/a.mp4"
    assert not fetch(url, tmp_path / "copy")
    with pytest.raises(VideoError) as caught:
        next(Feed(url, 32, now_s(), threading.Event()).frames())
    assert caught.value.cause == NOT_LIVE


def test_a_camera_that_is_starting_up_is_live(web, tmp_path):
    web.queued_answers["door"], web.scenes["door"] = [UNAVAILABLE], Scene()
    assert not fetch(f"http://{web.host}/door", tmp_path / "copy")
    assert web.requests == ["door", "door"]


def test_concurrent_downloads_are_independent_and_can_be_cancelled(web, tmp_path, content):
    url, paths = f"http://{web.host}/a.mp4", [tmp_path / f"copy{index}" for index in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(fetch, [url] * 4, paths))
    assert {path.read_bytes() for path in paths} == {content}
    (stop := threading.Event()).set()
    with pytest.raises(VideoError, match="cancelled"):
        fetch(url, paths[0], stop)


def test_digest_authentication_sends_a_wrong_password_once(web, tmp_path, content):
    web.login, web.challenge = "admin:pä:ss", DIGEST_CHALLENGE
    assert fetch(f"http://{web.login}@{web.host}/a.mp4?channel=1", tmp_path / "copy")
    web.requests.clear()
    with pytest.raises(VideoError, match="password is wrong"):
        fetch(f"http://admin:wrong@{web.host}/a.mp4", tmp_path / "copy")
    assert len(web.requests) == 2


def test_the_digest_matches_the_example_of_rfc_2617(monkeypatch):
    monkeypatch.setattr(http_auth.secrets, "token_hex", lambda byte_count: "0a4f113b")
    credentials = http_auth.Credentials(b"Mufasa", b"Circle Of Life")
    challenge = (
        'Digest realm="testrealm@host.com", qop="auth,auth-int", '
        'nonce="dcd98b7102dd2f0e8b11d0f600bfb0c093"'
    )
    assert credentials.accept_challenge(['Basic realm="camera"', challenge])
    header = credentials.create_headers("/dir/index.html")["Authorization"]
    assert 'response="6629fae49393a05397450978507c4ef1"' in header


def test_a_redirect_keeps_credentials_only_within_the_origin(web, tmp_path, content):
    with web_server(tmp_path) as other:
        web.login = other.login = "admin:hunter2"
        web.answers["same"] = 302, {"Location": f"http://{web.host}/a.mp4"}, b""
        web.answers["other"] = 302, {"Location": f"http://{other.host}/a.mp4"}, b""
        assert fetch(f"http://{web.login}@{web.host}/same", tmp_path / "copy")
        with pytest.raises(VideoError, match="password is wrong or missing"):
            fetch(f"http://{web.login}@{web.host}/other", tmp_path / "copy")
    assert other.authorizations == [None]


def test_a_redirect_to_a_local_file_or_to_itself_is_refused(web, tmp_path, content):
    for location, cause in ((tmp_path / "a.mp4").as_uri(), "not http"), ("/moved", "redirects"):
        web.answers["moved"] = 302, {"Location": location}, b""
        with pytest.raises(VideoError, match=cause):
            fetch(f"http://{web.host}/moved", tmp_path / "copy")


@pytest.mark.parametrize(
    "address",
    [
        "http://admin:${VD_PASSWORD}@${VD_HOST}/${VD_NAME}",
        "http://${VD_LOGIN}@${VD_HOST}/a.mp4?token=${VD_PASSWORD}",
        "${VD_BASE_URL}/a.mp4",
    ],
)
def test_variables_are_expanded_for_the_request(web, tmp_path, content, monkeypatch, address):
    password = "p@ss/w:rd #?&${VD_HOST}ä"
    web.login = f"admin:{password}"
    values = {"PASSWORD": password, "LOGIN": web.login, "HOST": web.host, "NAME": "a.mp4"}
    for name, value in (values | {"BASE_URL": f"http://{web.login}@{web.host}"}).items():
        monkeypatch.setenv(f"VD_{name}", value)
    assert fetch(address, tmp_path / "copy") and (tmp_path / "copy").read_bytes() == content


@pytest.mark.parametrize("address", ["rtsp://admin:${VD_UNSET}@127.0.0.1/door", "${VD_UNSET}"])
def test_an_unset_variable_is_named(tmp_path, address):
    with pytest.raises(VideoError, match="environment variable VD_UNSET is not set"):
        fetch(address, tmp_path / "copy")
