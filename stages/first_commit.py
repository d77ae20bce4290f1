"""Commit a new study's first run, with which later experiments are compared."""

from pathlib import Path

from stages import run
from vdlib.params import Params
from vdlib.progress import say
from vdlib.repository import commit_first_run


def main(_: Params) -> None:
    if commit_first_run(Path.cwd()):
        say("Committed the study's first run, so that experiments can be compared with HEAD.")


if __name__ == "__main__":
    run(main)
