"""What training does about a device's memory. The CPU stands in for a GPU that is full."""

import pickle

import numpy as np
import pytest
import torch
from torch import nn

from tests.study import DEVICES
from tests.test_trainer import RULES, Toy
from vdlib.clips.views import View
from vdlib.errors import InputError
from vdlib.models.plan import plan_of
from vdlib.store.frames import Frames, clips_of
from vdlib.training import runs
from vdlib.training.embedder import Embedder
from vdlib.training.parts import NoRoomError, Parts
from vdlib.training.sources import Live, Pixels


def within(module, most):
    def check(_, given):
        if len(*given) > most:
            raise torch.OutOfMemoryError

    module.register_forward_pre_hook(check)
    return module


def test_a_batch_that_does_not_fit_is_split_and_trains_the_same(capsys):
    roomy, tight = Toy(), Toy()
    within(tight.low, 3)
    expected, found = roomy.fit(epochs=3), tight.fit(epochs=3)
    np.testing.assert_allclose(found.val_scores, expected.val_scores, atol=1e-5)
    assert found.history[-1]["train_loss"] == pytest.approx(
        expected.history[-1]["train_loss"], 1e-4
    )
    assert capsys.readouterr().err.count("parts of 6 frames") == 2  # to train, and to validate


def test_the_parts_of_a_batch_that_failed_halfway_do_not_count_twice():
    roomy, tight, calls = Toy(), Toy(), iter(range(10**6))

    def fail_once(*_):
        if next(calls) == 3:
            raise torch.OutOfMemoryError

    tight.low.register_forward_pre_hook(fail_once)
    halves = type(RULES)(RULES.params, frames_at_once=12)
    np.testing.assert_allclose(
        tight.fit(halves, epochs=2).val_scores, roomy.fit(epochs=2).val_scores, atol=1e-5
    )


def test_frames_that_are_held_are_given_up_before_a_batch_is_split():
    held, sizes = [True], []

    def work(_, parts, features):
        if held:
            raise torch.OutOfMemoryError
        sizes.append(parts)

    batch = [(number, View((0,))) for number in range(4)]
    list(Parts(None, lambda: bool(held and held.pop())).through([batch], iter, work))
    assert sizes == [[4]]


def test_runs_that_do_not_fit_together_go_on_one_at_a_time(study, tmp_path, monkeypatch):
    def too_many(*_):
        raise pickle.loads(pickle.dumps(NoRoomError()))  # as it comes from a worker

    small = study()
    monkeypatch.setattr(runs, "together", lambda _: 2)
    monkeypatch.setattr(runs, "in_processes", too_many)
    given = plan_of("frozen", small.params), small.params.seeds, small.splits, small.frames
    assert list(runs.train_runs(*given, small.params.runtime, tmp_path)[0]["seed"]) == [1, 2]


def test_what_cannot_be_split_is_refused_with_the_setting_to_lower():
    toy = Toy()
    within(toy.low, 0)
    with pytest.raises(InputError, match="no memory for even one clip"):
        toy.fit()
    toy = Toy()
    toy.head = within(nn.Sequential(nn.BatchNorm1d(4), toy.head), 4)
    with pytest.raises(InputError, match="whole batches; lower its batch_size"):
        toy.fit()


def test_embedding_goes_on_in_smaller_batches(study):
    small, rows = study(), torch.rand(9, 2)
    embed = Embedder(within(nn.Tanh(), 1), "", small.frames.store, small.runtime)
    assert torch.equal(embed(rows), rows.tanh())
    with pytest.raises(InputError, match="no memory"):
        Embedder(within(nn.Tanh(), 0), "", small.frames.store, small.runtime)(rows)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("room", "reads"), [(0, 4), (3, 3), (6, 2)])
def test_frames_that_fit_are_read_once_and_give_the_same_pixels(
    study, device, room, reads, monkeypatch
):
    small = study(device)
    pixels, read, seen = Pixels(small.frames, 64, False, small.runtime), Frames.read, []
    batches = [[(clip, View((5, 1, 1, 2))) for clip in clips_of(small.splits[:2])]]
    expected = torch.cat(
        [next(pixels.inputs(c, [View((1, 2, 5))]))[[2, 0, 0, 1]] for c, _ in batches[0]]
    )
    monkeypatch.setattr(Frames, "read", lambda *given: seen.append(1) or read(*given))
    live = Live(pixels, None, room * 64 * 64 * 3)
    for _ in range(2):
        assert torch.equal(*live(batches), expected)
    assert len(seen) == reads and live.release() == bool(room) and not live.release()


@pytest.mark.parametrize("device", DEVICES)
def test_seeds_trained_together_end_as_they_do_alone(study, device, tmp_path, monkeypatch):
    small = study(device | {"runtime.workers": 2})
    expected = small.finetune("gru", tmp_path / "alone")
    monkeypatch.setattr(runs, "together", lambda _: 2)
    for journal in (small.frames.store.root / "training").iterdir():
        journal.unlink()
    given = plan_of("gru", small.params), small.params.seeds, small.splits, small.frames
    found = runs.train_runs(*given, small.params.runtime, tmp_path / "together")[0]
    assert found.equals(expected)
    for name in found["checkpoint"]:
        assert (tmp_path / "together" / name).read_bytes() == (
            tmp_path / "alone" / name
        ).read_bytes()
