"""Exit 1 if dvc.lock records other code, settings or metrics than this checkout has."""

import sys

from dvc.repo import Repo


def list_stale_paths():
    """Paths under data/ are left out, since git does not keep them."""
    with Repo() as repo:
        entries = (entry for stage in repo.index.stages for entry in (*stage.deps, *stage.outs))
        tracked = (entry for entry in entries if not entry.def_path.startswith("data/"))
        return sorted({entry.def_path for entry in tracked if entry.workspace_status()})


if __name__ == "__main__":
    if paths := list_stale_paths():
        sys.exit(f"dvc.lock is stale for {', '.join(paths)}. Run `dvc repro`, and commit it.")
