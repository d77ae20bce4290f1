import os
import shutil
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings

import vdlib
from tests.golden_clips import extract_run
from tests.study import open_study
from vdlib.datasets import demo

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    root = tmp_path_factory.mktemp("raw") / "demo"
    demo.generate(root, scenes=8)
    return root


@pytest.fixture(scope="session")
def study(videos, tmp_path_factory):
    """Opens the small study with some settings changed, on a store that all tests share."""
    return partial(open_study, videos, tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="session")
def released_run(tmp_path_factory):
    return extract_run(tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def small_detector(released_run):
    """A small `motion` model, with a threshold that no score reaches."""
    path = released_run / "data/deploy/model.safetensors"
    return vdlib.load_detector(path, threshold=1, device="cpu")


@pytest.fixture(scope="session")
def public():
    """A folder with public datasets' name lists (`annotations`) and real clips (`data`)."""
    if not (folder := os.environ.get("VDLIB_TEST_DATA")):
        pytest.skip("needs VDLIB_TEST_DATA")
    return Path(folder)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)
