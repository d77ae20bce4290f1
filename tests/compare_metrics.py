"""Compare a fresh run of the default graph with the committed metrics.

python -m tests.compare_metrics COMMITTED_FOLDER FRESH_FOLDER
"""

import json
import sys
from pathlib import Path

# How far a mean over seeds may move; docs/pipeline.md says how these were set.
TOLERANCES = {
    "roc_auc": 0.06,
    "pr_auc": 0.06,
    "accuracy": 0.1,
    "f1": 0.12,
    "mcc": 0.25,
    "log_loss": 0.35,
}
MIN_ROC_AUC = 0.75


def figures(folder):
    """The means over seeds in every file, by (place, metric), and what was tested."""

    def read(name):
        return json.loads((folder / f"{name}.json").read_text("utf-8"))

    bootstrap, anova = read("bootstrap"), read("anova")
    blocks = {f"summary {model}": block for model, block in read("summary").items()}
    for model, result in read("models")["models"].items():
        blocks[f"models {model} val"] = result["val"]
    for model, conditions in read("robustness").items():
        blocks |= {f"robustness {model} {name}": block for name, block in conditions.items()}
    blocks |= {f"probe {name}": block for name, block in read("probe")["variants"].items()}
    blocks |= {f"bootstrap {model}": block for model, block in bootstrap["intervals"].items()}
    found = {("bootstrap", count): bootstrap[count] for count in ("clips", "groups", "resamples")}
    for place, block in blocks.items():
        for metric in TOLERANCES.keys() & block.keys():
            value = block[metric]
            found[place, metric] = (
                value.get("mean", value.get("estimate")) if isinstance(value, dict) else value
            )
    for part in ("probe", "models"):
        for metric in TOLERANCES.keys() & anova[part].keys():
            found |= {(f"anova {n}", metric): v for n, v in anova[part][metric]["means"].items()}
    return found


def problems(committed_folder, fresh_folder):
    committed, fresh = figures(committed_folder), figures(fresh_folder)
    for key in sorted(committed.keys() | fresh.keys()):
        (place, metric), was, now = key, committed.get(key), fresh.get(key)
        # A condition that shows nothing violent has no MCC, but both runs must hold it.
        undefined = all(key in run and run[key] is None for run in (committed, fresh))
        if undefined and place.startswith("robustness"):
            continue
        if was is None or now is None or abs(now - was) > TOLERANCES.get(metric, 0):
            yield f"{place} {metric}: committed {was}, now {now}"
        elif place.startswith("summary") and metric == "roc_auc" and now <= MIN_ROC_AUC:
            yield f"{place} {metric}: {now} is not above {MIN_ROC_AUC}"


if __name__ == "__main__":
    found = list(problems(*map(Path, sys.argv[1:])))
    print("\n".join(found) or "The metrics agree with the committed ones.")
    sys.exit(bool(found))
