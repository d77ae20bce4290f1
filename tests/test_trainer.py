from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML
from torch import nn

from tests.study import settings, small_params
from vdlib.cli.protocols import KEYFRAME
from vdlib.clips.views import View
from vdlib.errors import InputError
from vdlib.models.plan import plan_of
from vdlib.models.registry import MODELS
from vdlib.params import FinetuneSchedule
from vdlib.runtime import Runtime
from vdlib.training import trainer
from vdlib.training.finetune import build_rules
from vdlib.training.trainer import Feed, Rules, balanced_order, fit

PARAMS = small_params()
RULES = Rules(PARAMS.training)
CPU = Runtime(torch.device("cpu"), "fp32", 1)
VIEW = View((0, 1, 2))


class Toy:
    """Two stages and a head, on points whose label is the sign of their first value."""

    def __init__(self):
        torch.manual_seed(0)
        self.points = torch.randn(96, 4)
        self.points[:, 0] += self.points[:, 0].sign()
        self.low, self.high, self.head = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 2)
        self.with_gradient = []

    def features(self, batches, thawed):
        for batch in batches:
            yield self.high(self.low(self.points[[index for index, _ in batch]]))

    def note_epoch(self):
        self.with_gradient.append((self.high.weight.requires_grad, self.low.weight.requires_grad))

    def fit(self, rules=RULES, **changes):
        values = {"epochs": 10, "patience": 2, "head_lr": 0.05, "backbone_lr": 0.05}
        values |= {"warmup_epochs": 0, "stages": 2, "epochs_per_stage": 1, "views": "fresh"}
        labels = (self.points[:, 0] > 0).long().numpy()
        val = [(index, VIEW) for index in range(64, 96)]
        feed = Feed(range(64), labels[:64], val, labels[64:], lambda *_: VIEW, self.features)
        return fit(
            nn.ModuleDict({"head": self.head}),
            [list(self.high.parameters()), list(self.low.parameters())],
            feed,
            FinetuneSchedule(**values | changes),
            rules,
            0,
            CPU,
            self.note_epoch,
        )


def script_validation(monkeypatch, values):
    remaining = iter(values)
    monkeypatch.setattr(trainer, "composite", lambda _: next(remaining))


def test_a_separable_task_is_learnt():
    toy = Toy()
    result = toy.fit()
    assert ((result.val_scores >= result.threshold) == (toy.points[64:, 0] > 0).numpy()).all()


def test_stages_thaw_from_the_top_on_schedule():
    toy = Toy()
    toy.fit(epochs=6, patience=6, warmup_epochs=2, epochs_per_stage=2)
    assert toy.with_gradient == [(False, False)] * 2 + [(True, False)] * 2 + [(True, True)] * 2


@pytest.mark.parametrize(
    ("values", "changes", "best", "ran", "converged"),
    [
        ([1, 3, 2, 3, 9], {}, 2, 4, True),
        ([1, 2, 1, 3, 4], {}, 5, 5, False),
        ([9, 9, 1, 2, 1], {"warmup_epochs": 2}, 4, 5, True),
        ([9, 1, 1, 1, 1], {"epochs_per_stage": 3}, 1, 4, True),
    ],
)
def test_early_stopping_keeps_the_best_epoch(monkeypatch, values, changes, best, ran, converged):
    script_validation(monkeypatch, values)
    toy = Toy()
    result = toy.fit(epochs=5, **changes)
    assert (result.best_epoch, len(result.history), result.converged) == (best, ran, converged)
    with torch.no_grad():
        scores = toy.head(toy.high(toy.low(toy.points[64:]))).softmax(dim=1)[:, 1]
    np.testing.assert_allclose(result.val_scores, scores, atol=1e-6)


def test_a_run_that_diverges_says_so():
    with pytest.raises(InputError, match="diverged"):
        Toy().fit(head_lr=1e30, backbone_lr=1e30)


def test_with_no_epochs_between_them_all_stages_thaw_at_once():
    toy = Toy()
    toy.fit(epochs=2, warmup_epochs=1, epochs_per_stage=0)
    assert toy.with_gradient == [(False, False), (True, True)]


def test_the_keyframe_study_keeps_the_epoch_of_lowest_validation_loss(monkeypatch):
    script_validation(monkeypatch, [9, 1, 1, 1])
    result = Toy().fit(Rules(RULES.params, by_loss=True), epochs=4, head_lr=0.01)
    losses = [epoch["val_loss"] for epoch in result.history]
    assert result.best_epoch == np.argmin(losses) + 1 > 1


@pytest.mark.parametrize("balance", [False, True])
def test_a_batch_taken_in_parts_trains_as_it_does_whole(balance):
    whole, parts = (
        Toy().fit(Rules(RULES.params, balance, False, n, balance), epochs=2) for n in (None, 10)
    )
    np.testing.assert_allclose(parts.val_scores, whole.val_scores, atol=1e-5)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 99))
def test_a_balanced_epoch_has_equal_classes_and_repeats_evenly(calm, violent, seed):
    labels = np.repeat([0, 1], [calm, violent])
    uses = np.bincount(balanced_order(labels, np.random.default_rng(seed)), minlength=len(labels))
    assert uses[:calm].sum() == uses[calm:].sum() == (calm + violent) // 2
    assert np.ptp(uses[:calm]) <= 1 and np.ptp(uses[calm:]) <= 1


def test_the_balanced_loss_weighs_a_class_by_its_rarity():
    toy = Toy()
    toy.points[:64, 0] = torch.tensor([1.0] * 16 + [-1.0] * 48)
    toy.head.weight.data.zero_()
    toy.head.bias.data = torch.tensor([0.8, 0.2]).log()
    params = RULES.params.model_copy(update={"batch_size": 64, "label_smoothing": 0})
    loss = toy.fit(Rules(params, balance=True, weighted_loss=True), epochs=1).history[0][
        "train_loss"
    ]
    assert loss == pytest.approx(-(3 * np.log(0.2) + np.log(0.8)) / 4, abs=1e-5)


def measure_violent_loss_fraction(rules):
    """Return the fraction of an epoch's loss on violent clips, which are 8 of 64."""
    toy = Toy()
    toy.points[:64, 0] = torch.tensor([1.0] * 8 + [-1.0] * 56)
    toy.head.weight.data.zero_()
    toy.head.bias.data = torch.tensor([0.8, 0.2]).log()
    params = rules.params.model_copy(update={"batch_size": 64, "label_smoothing": 0})
    loss = toy.fit(replace(rules, params=params), epochs=1).history[0]["train_loss"]
    return (loss + np.log(0.8)) / np.log(0.8 / 0.2)


@pytest.mark.parametrize("model", MODELS)
def test_classes_are_balanced_at_most_once_by_default(model):
    fraction = measure_violent_loss_fraction(build_rules(plan_of(model, PARAMS), CPU))
    expected = 1 / 2 if model in KEYFRAME.models else 1 / 8
    assert fraction == pytest.approx(expected, abs=1e-5)


def test_only_the_keyframe_study_weights_the_loss_even_if_params_lacks_the_key(
    tmp_path, monkeypatch
):
    # Imported here: test_memory.py imports this module, also on CUDA images without DVC.
    from vdlib.cli.experiments import resolve
    from vdlib.cli.study import study_overrides

    monkeypatch.chdir(tmp_path)
    values = settings()
    del values["keyframe_study"]["weighted_loss"]
    YAML().dump(values, tmp_path / "params.yaml")
    for overrides, model, expected in [
        ([], "keyframe_cbam", 1 / 2),
        (study_overrides(KEYFRAME, []), "keyframe_cbam", 7 / 8),
        (study_overrides(KEYFRAME, []), "transformer", 1 / 8),
        (study_overrides(KEYFRAME, ["keyframe_study.weighted_loss=false"]), "c3d", 1 / 2),
    ]:
        rules = build_rules(plan_of(model, resolve(overrides)), CPU)
        assert measure_violent_loss_fraction(rules) == pytest.approx(expected, abs=1e-5)


def test_the_kept_epochs_statistics_come_back_with_its_weights(monkeypatch):
    script_validation(monkeypatch, [9, 1, 1])
    toy = Toy()
    toy.head = nn.Sequential(nn.BatchNorm1d(4), toy.head)
    assert toy.fit(epochs=3).best_epoch == 1
    assert toy.head[0].num_batches_tracked == 64 / RULES.params.batch_size


def test_a_batch_norm_that_trains_sees_whole_batches_and_never_one_clip():
    toy, sizes = Toy(), []
    toy.head = nn.Sequential(nn.BatchNorm1d(4), toy.head)
    toy.head.register_forward_pre_hook(
        lambda head, given: sizes.extend([len(*given)] * head.training)
    )
    toy.fit(Rules(RULES.params.model_copy(update={"batch_size": 9}), frames_at_once=3), epochs=1)
    assert sizes == [9] * 7
