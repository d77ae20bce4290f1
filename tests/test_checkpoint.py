"""The checksum of checkpoint format 1, and files that lack `evaluated_threshold`."""

import json
import zlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from scipy.special import expit, logit

from vdlib import InputError, load_checkpoint
from vdlib.detector.api import WEIGHTS
from vdlib.models import checkpoint
from vdlib.models.migration import recover_evaluated_threshold
from vdlib.stats.calibration import platt


def create_metadata(head, threshold, negatives, positives):
    scores = {"val_calm": list(negatives), "val_violent": list(positives)}
    return {"spec": {"head": head}, "threshold": threshold, **scores}


@pytest.mark.parametrize("name_length", range(1, 9))
def test_checksum_equals_that_of_the_file_saved_without_metadata(name_length):
    weights = {
        "é" * 3 + "w" * name_length: torch.arange(6.0).view(2, 3),
        "count": torch.tensor(7),
        'empty "mask"': torch.zeros(0, dtype=torch.bool),
    }
    metadata = {"name": "é", "threshold": 0.1}
    expected = zlib.crc32(json.dumps(metadata).encode() + save(weights))
    content = save(weights, {"vdlib": json.dumps(metadata)})
    assert checkpoint._compute_file_checksum(metadata, content) == expected


def test_loading_does_not_depend_on_the_safetensors_writer(monkeypatch):
    monkeypatch.delattr(checkpoint, "save")
    network, card = load_checkpoint(WEIGHTS)
    assert torch.equal(network.head.weight, load_file(WEIGHTS)["head.weight"])
    assert card.evaluated_threshold is None


def test_an_allocation_failure_is_not_reported_as_damage(monkeypatch):
    monkeypatch.setattr(checkpoint, "build_network", lambda *args, **kwargs: torch.empty(2**55))
    with pytest.raises(RuntimeError, match="allocate"):
        load_checkpoint(WEIGHTS)


@pytest.mark.parametrize("field", ["threshold", "evaluated_threshold"])
@pytest.mark.parametrize("value", [float("nan"), 1.01, -0.01])
def test_a_threshold_outside_0_to_1_is_rejected(tmp_path, field, value):
    network, card = load_checkpoint(WEIGHTS)
    checkpoint.save_checkpoint(tmp_path / "model", network, replace(card, **{field: value}))
    with pytest.raises(InputError, match=f"its threshold is {value}: should be"):
        load_checkpoint(tmp_path / "model")


def test_an_overwritten_threshold_is_kept_and_the_evaluated_one_recovered(tmp_path):
    with safe_open(WEIGHTS, "pt") as file:
        metadata, weights = json.loads(file.metadata()["vdlib"]), load_file(WEIGHTS)
    expected, metadata["threshold"] = metadata["threshold"], 0.9313
    del metadata["checksum"]
    metadata.pop("evaluated_threshold", None)
    metadata["checksum"] = zlib.crc32(json.dumps(metadata).encode() + save(weights))
    (path := tmp_path / "door.safetensors").write_bytes(
        save(weights, {"vdlib": json.dumps(metadata)})
    )
    _, card = load_checkpoint(path)
    assert (card.threshold, card.evaluated_threshold) == (0.9313, expected)


@pytest.mark.parametrize("class_prior", [0.1, 0.37, 0.8])
@pytest.mark.parametrize("seed", range(5))
def test_the_class_prior_of_a_motion_model_is_recovered(class_prior, seed):
    labels = np.repeat([0, 1], 40)
    log_odds = np.random.default_rng(seed).normal(logit(class_prior) + 2 * labels - 1)
    slope, intercept = platt(labels, log_odds, class_prior)
    scores = expit(slope * log_odds + intercept).reshape(2, 40)
    weights = {"head.calibration": torch.tensor([slope, intercept])}
    calibrated, original = (create_metadata("motion", t, *scores) for t in (0.95, class_prior))
    assert recover_evaluated_threshold(calibrated, weights) == pytest.approx(class_prior, abs=1e-3)
    assert recover_evaluated_threshold(original, weights) is None


@pytest.mark.parametrize(
    ("threshold", "score_count", "expected"),
    [(0.375, 9, None), (0.912345, 9, 0.375), (0.9123, 256, 0.375), (0.412345, 256, None)],
)
def test_other_models_recover_the_threshold_of_highest_mcc(threshold, score_count, expected):
    metadata = create_metadata("mean", threshold, [0.25] * score_count, [0.5] * score_count)
    assert recover_evaluated_threshold(metadata, {}) == expected
