"""Check the settings, plan each model, obtain missing datasets, and list their clips."""

import pandas as pd

from stages import DATA, PROJECT, run
from vdlib.datasets.index import index_dataset
from vdlib.disk import disk_advice, needed_bytes
from vdlib.models.plan import write_plan
from vdlib.params import Params
from vdlib.preflight import check_clip_durations, check_settings
from vdlib.progress import say
from vdlib.stats.results import write_json
from vdlib.tables import write_both


def main(params: Params) -> None:
    store, manifests = params.store.under(PROJECT), []
    notes: dict[str, list[str]] = {}
    plans, sizes = check_settings(params, store)
    for plan in plans:
        write_plan(plan, DATA / "plans" / f"{plan.model}.json")
    for name in (params.dataset, *params.transfer):
        own, notes[name] = index_dataset(name, params, PROJECT)
        manifests.append(own)
        for note in notes[name]:
            say(f"Note on {name}: {note}")
    manifest = pd.concat(manifests)
    check_clip_durations(manifest, params)
    say(disk_advice(needed_bytes(manifest, params, plans, sizes), store))
    write_both(manifest, params.dataset, DATA, "manifest")
    write_json(notes, DATA / "notes.json")


if __name__ == "__main__":
    run(main)
