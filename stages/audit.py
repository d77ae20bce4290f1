"""Group the clips that must stay on one side of a split, and leave out those that would mislead."""

from stages import DATA, PROJECT, run
from vdlib.params import Params
from vdlib.stats.results import write_json
from vdlib.store.audit import audit_datasets
from vdlib.store.frames import Frames
from vdlib.tables import read_both, write_both


def main(params: Params) -> None:
    manifest, index = read_both(DATA, "manifest"), read_both(DATA, "frames")
    frames = {name: Frames.of(params, PROJECT, name) for name in manifest["dataset"].unique()}
    groups, findings = audit_datasets(manifest, index, frames, params)
    write_both(groups, params.dataset, DATA, "groups")
    write_json(findings, DATA / "audit.json")


if __name__ == "__main__":
    run(main)
