"""The names that `vdlib` exports, and the validation of their arguments."""

import ast
import inspect
import os
import string
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

import vdlib
from tests.lamps import lamp_detector, lamp_video
from vdlib.arguments import describe_value, require_instance, require_items

URL = "rtsp://viewer:hunter2@127.0.0.1:9/stream"
INVALID_VALUES = [b"x" * 10**6, "x" * 10**6, URL.encode(), {"url": URL}.get, object(), 1j]
ASCII_TEXT = st.text(string.printable, max_size=100)
SCAN_OPTIONS = ["duration_s", "saved", "progress", "skip"]
SCAN = vdlib.Scan("a.mp4", 2, 0.1, 0.5, [], [], [])
DETECTOR = object.__new__(vdlib.Detector)
# For each call, valid required arguments and the names of the optional ones.
CALLS = {
    "load_detector": ({}, ["path", "sensitivity", "threshold", "ignore", "device", "cluster"]),
    "follow": ({"sources": "a.mp4"}, [*SCAN_OPTIONS, "footage"]),
    "scan_all": ({"sources": "a.mp4"}, SCAN_OPTIONS),
    "scan": ({"source": "a.mp4"}, SCAN_OPTIONS),
    "calibrate": ({"sources": "a.mp4", "per_hour": 1}, SCAN_OPTIONS),
    "explain": ({"video": "a.mp4", "output": "b.mp4"}, SCAN_OPTIONS),
    "export": ({"output": "a.onnx"}, []),
    "save": ({"output": "a.safetensors"}, ["threshold"]),
    "read_video": ({"path": "a.mp4"}, []),
    "iter_frames": ({"path": "a.mp4"}, ["wanted", "losses"]),
    "to_srt": ({"scan": SCAN}, []),
    "save_clips": ({"found": [SCAN], "folder": "clips"}, []),
    "write_report": ({"detector": DETECTOR, "items": [SCAN], "path": "a.html"}, []),
    "Review": ({"detector": DETECTOR}, ["excerpts", "progress"]),
    "init_study": ({"folder": "study"}, ["data"]),
}


class CustomPath:
    def __init__(self, path):
        self.path = path

    def __fspath__(self):
        return os.fspath(self.path)


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return lamp_detector(tmp_path_factory.mktemp("detector"))


def get_function(detector, name):
    return getattr(vdlib if name in vdlib.__all__ else detector, name)


@pytest.mark.parametrize("function_name", CALLS)
def test_invalid_argument_gives_a_short_error_that_names_it(
    detector, function_name, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    function, (required, optional) = get_function(detector, function_name), CALLS[function_name]
    for name in [*required, *optional]:
        for value in INVALID_VALUES:
            with pytest.raises(vdlib.InputError) as raised:
                function(**required | {name: value})
            message = str(raised.value)
            assert f"{name} should be " in message and f"got {type(value).__name__}" in message
            assert len(message) < 300 and "hunter2" not in message
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("function_name", CALLS)
def test_unknown_keyword_is_named_with_the_valid_ones(detector, function_name):
    function, (required, optional) = get_function(detector, function_name), CALLS[function_name]
    with pytest.raises(vdlib.InputError, match="unexpected keyword argument 'speed'") as raised:
        function(**required, speed=2)
    assert all(name in str(raised.value) for name in [*required, *optional])
    parameters = inspect.signature(function).parameters.values()
    assert all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sources": ["a.mp4", None]}, r"^sources\[1\] should be a path .*; got None$"),
        ({"sources": iter([["a.mp4"]])}, r"^sources\[0\] should be .*; got list \['a.mp4'\]$"),
        ({"sources": True}, "got bool True$"),
        ({"sources": 10**5000}, "got int$"),
        ({"sources": "a.mp4", "duration_s": float("nan")}, "above 0; got float nan$"),
        ({"sources": "a.mp4", "duration_s": "5"}, "above 0; got str '5'$"),
        ({"sources": "a.mp4", "saved": URL}, "a local path .*; got str with a URL$"),
        ({"sources": "a.mp4", "saved": "a\0"}, "a local path"),
        ({}, "missing a required argument: 'sources'"),
    ],
    ids=range(9),
)
def test_follow_raises_before_it_is_iterated(detector, arguments, message):
    with pytest.raises(vdlib.InputError, match=message):
        detector.follow(**arguments)


def test_numpy_scalars_path_like_objects_and_generators_are_accepted(detector, tmp_path):
    video = lamp_video(tmp_path / "a.mp4", 2, {(0, 2): 255})
    expected = detector.scan(video)
    (scan,) = detector.scan_all(
        (CustomPath(path) for path in [video]),
        duration_s=np.float32(5),
        saved=CustomPath(tmp_path / "scores"),
        progress=np.False_,
        skip=iter([CustomPath(tmp_path / "other")]),
    )
    assert scan == expected and scan.violent and any((tmp_path / "scores").iterdir())
    regions = (region for region in np.array([[0, 0, 9, 9]]))
    loaded = vdlib.load_detector(threshold=np.float32(0.25), ignore=regions)
    loaded.save(CustomPath(path := tmp_path / "a.safetensors"), np.float32(0.75))
    _, card = vdlib.load_checkpoint(CustomPath(path))
    assert (loaded.threshold, card.threshold, card.ignore) == (0.25, 0.75, ((0, 0, 9, 9),))


def test_an_iterator_of_items_is_not_consumed_by_validation():
    items = iter([1, 2])
    assert next(require_items(require_instance(int))("items", items)) == 1
    assert next(items) == 2


@given(ASCII_TEXT, ASCII_TEXT, st.sampled_from([":hunter2@", "?token=hunter2", "/hunter2/"]))
def test_description_is_short_and_has_no_credential(prefix, suffix, credential):
    text = prefix + credential + suffix
    for value in (text, text.encode(), [text], (text,) * 9, {text: 1}, Path(text)):
        description = describe_value(value)
        assert "hunter2" not in description and len(description) < 80


def test_type_checkers_see_the_names_that_are_exported():
    tree = ast.parse(Path(vdlib.__file__).read_text("utf-8"))
    (type_checking,) = (node for node in tree.body if isinstance(node, ast.If))
    modules = {alias.name: node.module for node in type_checking.body for alias in node.names}
    assert sorted(modules) == sorted(vdlib.__all__)
    assert {"Calibration", "Detector", "Event", "Notice", "Review", "Scan", "Video"} < set(modules)
    for name, module in modules.items():
        assert getattr(vdlib, name) is getattr(import_module(module), name)
    assert {*modules, "__version__"} <= set(dir(vdlib))
    assert not hasattr(vdlib, "Detectors")


def test_version_is_a_normalized_version_number():
    assert str(Version(vdlib.__version__)) == vdlib.__version__


def test_importing_the_package_and_its_validation_loads_no_large_library():
    code = "import sys, vdlib.arguments; dir(vdlib); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "vdlib" in modules and not {"av", "numpy", "torch"} & set(modules)


def test_iter_frames_rejects_a_time_filter_that_is_no_function():
    with pytest.raises(vdlib.InputError, match="when should be a function"):
        vdlib.iter_frames("a.mp4", when=3)
