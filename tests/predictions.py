"""Fake prediction tables for the tests of vdlib.stats, and scikit-learn's view of them."""

import json
from itertools import product

import numpy as np
import pandas as pd
from sklearn import metrics

from vdlib.stats.results import write_json

CONDITIONS = ("clean", "dark", "bright", "noise", "blur", "jpeg", "drop", "early", "late")
CONDITIONS += ("cut", "flicker", "shake", "pan", "fps_12", "fps_25", "fps_60", "freeze", "black")


def fake_predictions(
    skills=None, seeds=(42, 123, 2026), folds=1, conditions=("clean",), clips=40, groups=10
):
    """`clips` test clips in `groups` groups. A skill is the gap between the classes' logits."""
    rng = np.random.default_rng(0)
    skills = skills or {"transformer": 2.0, "mean": 0.7, "gru": 1.2}
    index = np.arange(clips)
    group, label = index * groups // clips, index % 2
    tables = []
    for (model, skill), seed, fold in product(skills.items(), seeds, range(folds)):
        threshold = rng.uniform(0.4, 0.6)
        # Over folds, a clip is in validation never, once or several times.
        sides = [("val", "clean", group % folds == (fold == 0) % folds)]
        sides += [("test", condition, group % folds == fold) for condition in conditions]
        for split, condition, inside in sides:
            gap = skill if condition == "clean" else skill / 2
            logit = gap * (label - 0.5) + rng.normal(size=clips)
            prefix = "val/" if split == "val" and folds == 1 else ""
            columns = {
                "model": model, "seed": seed, "fold": fold, "dataset": "demo",
                "condition": condition, "split": split,
                "clip": [f"{prefix}{i:04}.mp4" for i in index],
                "group": [f"{prefix}{i:04}" for i in group],
                "label": label, "score": 1 / (1 + np.exp(-logit)), "threshold": threshold,
            }  # fmt: skip
            tables.append(pd.DataFrame(columns)[inside])
    return pd.concat(tables, ignore_index=True)


def rows_of(table, **values):
    """The rows with these values; of the clean test split unless told otherwise."""
    for column, value in ({"split": "test", "condition": "clean"} | values).items():
        table = table[table[column] == value]
    return table


def shuffled(table):
    """The same table with the rows of each model in another order."""
    parts = table.groupby("model", sort=False)
    return pd.concat([part.sample(frac=1, random_state=1) for _, part in parts])


def sklearn_metrics(label, score, threshold, fold=None):
    label, score = np.asarray(label), np.asarray(score)
    called = (score >= np.asarray(threshold)).astype(int)
    folds = [slice(None)] if fold is None else [np.asarray(fold) == f for f in np.unique(fold)]
    tn, fp, fn, tp = metrics.confusion_matrix(label, called).ravel()
    specificity, recall = metrics.recall_score(label, called, average=None)
    return {
        "accuracy": metrics.accuracy_score(label, called),
        "precision": metrics.precision_score(label, called, zero_division=np.nan),
        "recall": recall,
        "specificity": specificity,
        "f1": metrics.f1_score(label, called),
        "mcc": metrics.matthews_corrcoef(label, called),
        "g_mean": np.sqrt(recall * specificity),
        "pr_auc": np.mean([metrics.average_precision_score(label[f], score[f]) for f in folds]),
        "roc_auc": np.mean([metrics.roc_auc_score(label[f], score[f]) for f in folds]),
        "log_loss": metrics.log_loss(label, score),
        "brier": metrics.brier_score_loss(label, score),
        "tp": tp, "fp": fp, "tn": tn, "fn": fn,
    }  # fmt: skip


def sklearn_run(rows):
    return sklearn_metrics(rows["label"], rows["score"], rows["threshold"], rows["fold"])


def written(result, folder):
    """A result as a reader of its file sees it, checked for a real reason beside every null."""

    def check(fields):
        for key, value in fields.items():
            assert value is not None or fields[f"{key}_reason"] != "not a finite number", key
        return fields

    write_json(result, folder / "result.json")
    return json.loads((folder / "result.json").read_text(), object_hook=check)


def fake_windows(seed=0, folds=1):
    """Twelve test videos a fold, half of them violent, scored by two seeds with many ties."""
    rng, videos = np.random.default_rng(seed), []
    for number in range(12 * folds):
        frames = rng.integers(1, 9, rng.integers(3, 9))
        violent = (frames * rng.choice([0, 0.5, 1], len(frames))).astype(int)
        violent[0] = frames[0]
        starts_s, label = np.arange(len(frames)), number % 2
        video = {"clip": f"{number}.mp4", "group": str(number // 2), "fold": number // 12}
        video |= {"label": label, "frames": frames, "violent_frames": violent * label}
        videos.append(pd.DataFrame(video | {"start_s": starts_s, "end_s": starts_s + 1}))
    table = pd.concat(videos).merge(pd.DataFrame({"seed": [1, 2]}), how="cross")
    score = 0.3 * table["violent_frames"] / table["frames"] + 0.7 * rng.random(len(table))
    return table.assign(model="mil_transformer", split="test", uncounted="", score=score.round(1))
