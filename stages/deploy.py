"""Name the checkpoint to put to use, and copy it to a place that stays the same."""

import shutil

from stages import DATA, run
from vdlib.models.plan import list_deployable_models
from vdlib.params import Params
from vdlib.progress import say
from vdlib.stats.deploy import to_deploy
from vdlib.stats.results import write_json
from vdlib.tables import read_table


def main(params: Params) -> None:
    predictions = read_table(DATA / "predictions.csv")
    is_deployable = predictions["model"].isin(list_deployable_models(params))
    model, seed, fold = to_deploy(predictions[is_deployable])
    runs = read_table(DATA / "models" / model / "runs.csv").set_index(["seed", "fold"])
    use = runs.loc[(seed, fold), ["checkpoint", "window_s", "threshold"]].to_dict()
    write_json({"model": model, "seed": seed, "fold": fold, **use}, DATA / "deploy" / "model.json")
    copy = DATA / "deploy" / "model.safetensors"
    shutil.copyfile(DATA / "models" / model / use["checkpoint"], copy)
    say(
        f"To deploy: {model}, seed {seed}, fold {fold}, with windows of {use['window_s']:g} s and "
        f"threshold {use['threshold']:.3f}: vd scan --model {copy.as_posix()} VIDEO"
    )


if __name__ == "__main__":
    run(main)
