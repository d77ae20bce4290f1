"""`vd prune`: delete from the store what the datasets in params.yaml do not need."""

import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

import vdlib
from vdlib.cli.output import say
from vdlib.cli.project import project_root
from vdlib.datasets.index import index_dataset
from vdlib.disk import size_text
from vdlib.errors import InputError
from vdlib.params import Params, load_params
from vdlib.store.frames import Frames, VideoFile
from vdlib.store.prune import KINDS, unneeded
from vdlib.store.shards import Store


def _videos(params: Params, project: Path) -> Iterator[str]:
    for name in [params.dataset, *params.transfer]:
        # It may be on a drive that is not mounted, and its shards may have taken days.
        if not (path := params.folder(name).under(project)).exists():
            raise InputError(f"{path} is missing, so what {name} needs is unknown; or use --all")
        manifest, frames = index_dataset(name, params, project)[0], Frames.of(params, project, name)
        yield from map(frames.key, map(VideoFile, manifest["clip"], manifest["sha256"]))


def _prune_with_code_of(
    project: Path, kinds: Collection[str], everything: bool, dry_run: bool
) -> None:
    script = "import sys; sys.path.insert(0, '.'); from vdlib.cli.main import main; main()"
    options = [f"--kind={kind}" for kind in kinds]
    options += ["--all"] * everything + ["--dry-run"] * dry_run
    if code := subprocess.call([sys.executable, "-c", script, "prune", *options], cwd=project):
        sys.exit(code)


def prune(kinds: Collection[str], everything: bool, dry_run: bool) -> None:
    # The project is found and not opened, for which DVC would need room on the disk.
    project = project_root()
    # Keys hold digests of the code, so to any other vdlib all of a study's shards look dead.
    if (own := project / "vdlib/__init__.py").is_file() and not own.samefile(vdlib.__file__):
        return _prune_with_code_of(project, kinds, everything, dry_run)
    if unknown := [kind for kind in kinds if kind not in KINDS]:
        raise InputError(f"--kind is {unknown[0]!r}: should be one of {', '.join(KINDS)}")
    params = load_params(project / "params.yaml")
    store = Store(params.store.under(project))
    videos = set() if everything else set(_videos(params, project))
    counts: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    for kind, path in unneeded(store, videos, kinds, params.store.frames_gb * 1e9):
        counts[kind] += 1
        sizes[kind] += sum(file.stat().st_size for file in (path, *path.glob("*")))
        if not dry_run:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    for kind, count in counts.items():
        say(f"{kind:12}{count:9,} files{size_text(sizes[kind]):>12}")
    freed, held = sizes.total(), sum(map(store.size_bytes, KINDS))
    if dry_run:
        say(f"That would free {size_text(freed)} of the store's {size_text(held)}.")
    else:
        say(f"Freed {size_text(freed)}. The store holds {size_text(held)}.")
