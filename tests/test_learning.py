"""Every model, ours or a user's, through learning a small task, saving and loading."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import vdlib
from tests.study import BASELINES, DEVICES, ROOT, audited, open_study, small_params
from vdlib.clips.views import resize, treat
from vdlib.datasets.split import split_clips
from vdlib.errors import InputError
from vdlib.models.checkpoint import checkpoint_path, load_checkpoint
from vdlib.models.plan import plan_of
from vdlib.models.registry import MODELS
from vdlib.preflight import check_settings
from vdlib.store.frames import clips_of
from vdlib.training.looks import evaluation_views
from vdlib.training.predict import all_conditions
from vdlib.training.transfer import transfer
from vdlib.video import write_video

TASK = {
    "seeds": [1],
    "split.val": 0.25,
    "split.test": 0.25,
    "decode.size_px": 48,
    "keyframes.backbone.size_px": 32,
    **dict.fromkeys(["backbone.size_px", "keyframes.size_px"], 32),
    **{f"networks.{name}.size_px": 32 for name in BASELINES},
    **dict.fromkeys(["training.batch_size", "keyframe_study.training.batch_size"], 4),
}


def schedule(**values):
    blocks = ("finetune", "keyframe_study")
    return {f"profiles.quick.{b}.{name}": value for b in blocks for name, value in values.items()}


# Warm-up epochs cost next to nothing. A network without pretrained weights has none.
PRETRAINED = schedule(epochs=21, warmup_epochs=20, head_lr=0.002)
SCRATCH = {
    "c3d": schedule(epochs=10, patience=10, backbone_lr=0.0001) | {"networks.c3d.frames": 2},
    "tiny_3d": schedule(epochs=150, patience=150, head_lr=0.02) | {"training.batch_size": 8},
}
STILL_MODELS = [name for name in MODELS if name != "motion"]  # test_motion.py has its task
# The manual's two examples, so that what it shows is what is tested.
OWN = dict(
    re.findall(
        r"```python\n# networks/(\w+).py\n(.*?)```", (ROOT / "docs/models.md").read_text(), re.S
    )
)


def stripes(violent, length, rng):
    """Drifting stripes, bold and upright or faint and lying, of any colour and width."""
    colour, width = rng.uniform(0.8, 1, 3), rng.uniform(1.9, 2.1)
    for frame in range(length):
        wave = np.tile(
            128 + (100 if violent else 30) * np.sin(np.arange(48) / width + frame), (48, 1)
        )
        yield ((wave if violent else wave.T)[..., None] * colour).astype(np.uint8)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("stripes"), np.random.default_rng(0)
    for label, name in enumerate(["calm", "violent"]):
        (root / name).mkdir()
        for scene in range(8):
            write_video(root / name / f"{scene}_0.mp4", stripes(label, 3 + scene % 4, rng), 12)
    store = tmp_path_factory.mktemp("store")

    def by_scene(changes):
        """The audit rightly takes some of these stripes for copies, and joins their scenes."""
        study = open_study(root, store, changes)
        clips = study.splits.drop(columns=["fold", "split"])
        clips["group"] = clips["clip"].str.extract(r"/(\d+)_")[0]
        return replace(study, splits=split_clips(clips, study.params.split).merge(clips))

    return by_scene


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("networks").mkdir()
    for name, code in OWN.items():
        Path("networks", f"{name}.py").write_text(code)
    return Path("networks")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("model", [*STILL_MODELS, "max_pool", "tiny_3d"])
def test_a_model_learns_and_its_checkpoint_scores_the_files_alike(
    task, own, tmp_path, monkeypatch, model, device
):
    # Every epoch that orders these few clips rightly ties on the composite.
    monkeypatch.setattr("vdlib.training.trainer.composite", lambda metrics: -metrics["log_loss"])
    study = task(TASK | SCRATCH.get(model, PRETRAINED) | device)
    study.finetune(model, tmp_path)
    rows = study.predict(tmp_path).query("split == 'test'")
    clean = rows.query("condition == 'clean'")
    assert rows["condition"].nunique() == 18
    assert ((clean["score"] >= clean["threshold"]) == clean["label"]).all()
    # An untrained network can order two classes by luck, but it does not set them far apart.
    calm, violent = clean.groupby("label")["score"].mean()
    assert violent - calm > 0.25

    network, card = load_checkpoint(checkpoint_path(tmp_path, 1, 0))
    clip = clips_of(study.splits.query("split == 'test'"))[0]
    conditions = all_conditions(card.preparation, study.params.predict)
    (views,) = evaluation_views([clip], card.preparation, study.frames, study.runtime, conditions)
    pixels = resize(vdlib.read_video(study.frames.dataset_root / clip.name, (48, 48)).frames, 32)
    with torch.no_grad():
        logits = torch.cat(
            [network(treat(pixels[list(v.frames)], v)[None]) for v in views.values()]
        )
    scores = rows["score"][rows["clip"] == clip.name]
    np.testing.assert_allclose(scores, logits.softmax(1)[:, 1], atol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("road", [{}, {"profile": "paper"}, {"networks.keyframe_cbam.init": "he"}])
def test_validation_in_batches_gives_the_scores_of_each_clip_alone(task, tmp_path, road, device):
    study = task(TASK | device | road | schedule(epochs=2))
    study.finetune("all_frames_cbam", tmp_path)
    val = study.predict(tmp_path).query("split == 'val'")
    network, card = load_checkpoint(checkpoint_path(tmp_path, 1, 0))
    assert study.splits.query("split == 'val'")["length"].nunique() > 1
    loss = -np.log(1 - (val["score"] - val["label"]).abs()).mean()
    batched = card.run["history"][card.run["best_epoch"] - 1]["val_loss"]
    assert loss == pytest.approx(batched, rel=0.05 if device else 1e-3)
    assert not network.backbone.net.layer4[1].se.idle
    assert network.backbone.net.layer1[0].se.idle == (not road)


def test_transfer_scores_unseen_files_with_the_checkpoint_as_it_is(task, tmp_path):
    other, rng = tmp_path / "hockey", np.random.default_rng(1)
    other.mkdir()
    for number in range(2):
        for label, prefix in enumerate(["no", "fi"]):
            write_video(other / f"{prefix}{number}_xvid.mp4", stripes(label, 5, rng), 25)
    changes = {"models": ["mean"], "transfer": ["hockey"], "datasets.hockey.path": str(other)}
    study = task(TASK | PRETRAINED | changes)
    shutil.copy(study.frames.dataset_root / "calm/0_0.mp4", other / "no9_xvid.mp4")
    runs = study.finetune("mean", tmp_path / "mean")
    clips = audited(study.params)[0].query("dataset == 'hockey'")
    rows = transfer(clips, 1, tmp_path, study.params, ROOT)
    assert len(rows) == 4 and "no9_xvid.mp4" not in set(rows["clip"])
    assert set(zip(rows["dataset"], rows["split"], rows["threshold"], strict=True)) == {
        ("hockey", "transfer", runs["threshold"][0])
    }
    assert ((rows["score"] >= rows["threshold"]) == rows["label"]).all()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def head(features)\n", r"mine\.py: SyntaxError.*line 1"),
        ("class Net: ...\n", "should define one of the functions"),
        ("def head(features):\n    return nn.Linear(4, 2)\n", r"mine\.py, line 2: NameError"),
        ("def network():\n    return 3\n", "should return a torch.nn.Module"),
        (OWN["max_pool"].replace("dim=1)", "dim=1).squeeze()"), r"returns \(2,\); it should"),
        (
            "import torch\ndef head(features):\n    return torch.nn.Linear(features, 2)\n",
            r"returns \(3, 4, 2\); it should return \(3, 2\)",
        ),
    ],
)
def test_a_users_broken_network_is_refused_before_any_work(own, tmp_path, code, message):
    (own / "mine.py").write_text(code)
    with pytest.raises(InputError, match=message):
        check_settings(small_params({"models": ["mine"]}), tmp_path)


def test_a_users_plan_follows_its_code_and_what_it_imports_but_not_how_it_was_saved(own):
    def plan(code, encoding="utf-8", blocks="WIDTH = 1"):
        (own / "mine.py").write_bytes(code.encode(encoding))
        (own / "blocks.py").write_text("from .layers.sizes import WIDTH")
        (own / "layers").mkdir(exist_ok=True)
        (own / "layers/sizes.py").write_text(blocks)
        return plan_of("mine", small_params())

    code = "from networks.blocks import WIDTH\ndef head(features):\n    return WIDTH\n"
    assert plan(code) == plan("# é\r\n" + code.replace("\n", "\r\n"), "utf-8-sig")
    assert plan(code) != plan(code + "x = 1\n")
    assert plan(code) != plan(code, blocks="WIDTH = 2")


def test_an_error_in_a_users_training_step_gives_its_line(task, own, tmp_path):
    line = "        assert not self.training, 'oops'\n"
    code = OWN["max_pool"].replace("        return self.cl", f"{line}        return self.cl")
    (own / "max_pool.py").write_text(code)
    with pytest.raises(InputError, match=r"max_pool\.py, line 10: AssertionError: oops"):
        task(TASK).finetune("max_pool", tmp_path)


def test_a_users_module_never_runs_in_two_threads(task, own, tmp_path):
    line = "        assert threading.current_thread() is threading.main_thread()\n"
    code = OWN["max_pool"].replace("        return self.cl", f"{line}        return self.cl")
    (own / "max_pool.py").write_text(f"import threading\n{code}")
    study = task(TASK | {"runtime.workers": 2})
    study.finetune("max_pool", tmp_path)
    assert study.predict(tmp_path)["score"].nunique() > 1


def test_recomputing_a_long_clips_activations_changes_no_weight(task, tmp_path, monkeypatch):
    study, weights = task(TASK | schedule(epochs=2)), []
    for most in (64, 1):
        monkeypatch.setattr(type(study.runtime), "frames_at_once", most)
        study.finetune("all_frames_cbam", tmp_path)
        weights.append(
            load_checkpoint(checkpoint_path(tmp_path, 1, 0))[0].backbone.net.layer4[1].se
        )
    assert not weights[1].idle
    torch.testing.assert_close(*(gate.spatial.weight for gate in weights), atol=1e-5, rtol=0.01)


def test_a_users_checkpoint_is_not_opened_with_other_code(task, own, tmp_path):
    task(TASK).finetune("max_pool", tmp_path)
    (own / "max_pool.py").write_text(OWN["max_pool"].replace("amax", "amin"))
    with pytest.raises(InputError, match=r"max_pool\.py is missing, or has changed"):
        load_checkpoint(checkpoint_path(tmp_path, 1, 0))


def test_a_users_file_cannot_stand_in_for_a_model_of_ours(own):
    (own / "gru.py").write_text(OWN["max_pool"])
    with pytest.raises(InputError, match="has the name of a model of vdlib"):
        plan_of("gru", small_params())
