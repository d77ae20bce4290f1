"""What the keys of saved scores and stored frames depend on."""

from dataclasses import replace
from importlib import metadata
from pathlib import Path

import av
import pytest

from vdlib import digest, load_detector
from vdlib.store import frames


@pytest.fixture(scope="module")
def detector():
    return load_detector()


@pytest.fixture
def compute_keys(detector):
    """The detector's fingerprint and the frame store's key, computed without their caches."""
    return lambda: (replace(detector).fingerprint, frames._decoder.__wrapped__())


def test_a_pattern_without_a_match_is_an_error():
    with pytest.raises(ValueError, match=r"'moved/\*\.py' matches no file"):
        digest.sources_digest("errors.py", "moved/*.py")


@pytest.mark.parametrize(
    ("library", "is_decoder"),
    [("av", True), ("pillow", True)]
    + [(name, False) for name in ("numpy", "onnxruntime", "timm", "torch", "torchvision")],
)
def test_a_library_upgrade_changes_the_keys(compute_keys, monkeypatch, library, is_decoder):
    score_key, frame_key = compute_keys()
    assert compute_keys() == (score_key, frame_key)
    get_version = metadata.version
    monkeypatch.setattr(
        metadata, "version", lambda name: "99" if name == library else get_version(name)
    )
    new_score_key, new_frame_key = compute_keys()
    assert (new_score_key != score_key, new_frame_key != frame_key) == (True, is_decoder)


def test_another_ffmpeg_changes_both_keys(compute_keys, monkeypatch):
    keys = compute_keys()
    monkeypatch.setitem(av.library_versions, "libswscale", (99, 0, 0))
    assert not set(keys) & set(compute_keys())


def test_a_change_in_a_subpackage_changes_both_keys(compute_keys, monkeypatch):
    keys, read_text = compute_keys(), Path.read_text

    def read_edited_text(path, *args, **kwargs):
        return "" if path.parent.name == "stream" else read_text(path, *args, **kwargs)

    monkeypatch.setattr(Path, "read_text", read_edited_text)
    for module in ("vdlib.detector.api", "vdlib.store.frames"):
        monkeypatch.setattr(f"{module}.sources_digest", digest.sources_digest.__wrapped__)
    assert not set(keys) & set(compute_keys())
