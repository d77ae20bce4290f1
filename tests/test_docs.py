"""The manual, held to the product."""

import re
import shlex

import pytest

from tests.study import ROOT
from vdlib.cli.experiments import resolve

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_dvc_takes_the_settings_of_every_command_and_links_lead_somewhere(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = page.read_text("utf-8").replace("\\\n", "")
    for line in re.findall(r"^ *(?:dvc exp run|vd) (?!--queue)[^$\n]*", text, re.MULTILINE):
        words = shlex.split(line, comments=True) if " -S " in line else []
        resolve([words[place + 1] for place, word in enumerate(words) if word == "-S"])
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page  # a page or a picture
        titles = re.findall(r"^#+ (.*)", target.read_text("utf-8", "replace"), re.M)
        assert anchor in [
            "",
            *(re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles),
        ]
