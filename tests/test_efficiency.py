import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from tests.study import small_params
from tests.test_explain import CPU, NO_CONVOLUTION, save_untrained
from vdlib.detector import meters
from vdlib.detector.decoded import decode
from vdlib.detector.efficiency import efficiency, timed_clips
from vdlib.detector.meters import count_flops, median_ms, peak_bytes
from vdlib.detector.scorer import Scorer
from vdlib.stats.results import Undefined
from vdlib.video import read_video

STEPS, WIDTH = 5, 16


class Attention(nn.Module):
    def forward(self, values):
        return nn.functional.scaled_dot_product_attention(*[values[None]] * 3)


@pytest.mark.parametrize("model", ["gru", "keyframe_cbam", "all_frames_cbam", "i3d"])
def test_a_file_gets_the_score_that_evaluation_gave_it(model, study, videos, tmp_path):
    # At 8 frames a second, and 12 at most, both ways of thinning a clip come into play.
    small = study({"seeds": [1], "keyframes.fps": 8, "networks.keyframe_cbam.max_frames": 12})
    small.splits = small.splits[::11].assign(split="val")
    scorer = Scorer.load(save_untrained(model, small.params, tmp_path, weights=True), CPU)
    predictions = small.predict(tmp_path / model)
    scores = [scorer.score_file(videos / clip) for clip in predictions["clip"]]
    assert scores == pytest.approx(list(predictions["score"]), abs=1e-5)
    assert np.ptp(scores) > 1e-3


@pytest.mark.parametrize("keep", [0, 5, 100])
def test_frames_are_the_same_whether_kept_or_decoded_again(videos, keep):
    path = videos / "calm/scene00_0.mp4"
    clip, whole = decode(path, 32, keep, np.inf), read_video(path, (32, 32))
    assert len(clip.kept) == min(keep, len(whole.frames))
    np.testing.assert_array_equal(clip.times_s, whole.times_s)
    for indices in ([4, 0, 4], [5], [len(whole.frames) - 1]):
        np.testing.assert_array_equal(clip.read(indices), whole.frames[indices])


@pytest.mark.parametrize(
    ("layer", "multiply_adds"),
    [
        (Attention(), 2 * STEPS**2 * WIDTH),
        (
            nn.TransformerEncoderLayer(WIDTH, 2, 32, batch_first=True, norm_first=True),
            STEPS * (4 * WIDTH**2 + 2 * STEPS * WIDTH + 2 * WIDTH * 32),
        ),
        (nn.GRU(WIDTH, 8, batch_first=True), STEPS * 3 * 8 * (WIDTH + 8)),
        (nn.LSTM(WIDTH, 8, batch_first=True), STEPS * 4 * 8 * (WIDTH + 8)),
    ],
    ids=["attention", "transformer", "gru", "lstm"],
)
def test_layers_with_fused_kernels_count_as_their_closed_forms(layer, multiply_adds):
    assert count_flops(lambda: layer.eval()(torch.ones(1, STEPS, WIDTH)))[1] == 2 * multiply_adds
    assert torch.backends.mha.get_fastpath_enabled() and torch.backends.mkldnn.enabled


def test_a_3d_convolution_counts_as_its_closed_form():
    layer, clip = nn.Conv3d(3, 8, 3, padding=1), torch.ones(1, 3, 4, 6, 6)
    assert count_flops(lambda: layer(clip), recurrent=False)[1] == 2 * (3 * 27) * (8 * 4 * 6 * 6)


def test_peak_memory_is_the_most_held_at_once_whatever_came_before():
    def work():
        torch.empty(2_000_000, dtype=torch.uint8)
        return [torch.empty(size, dtype=torch.uint8) for size in (1_000_000, 1_500_000)]

    held = [torch.empty(9_000_000)]
    assert peak_bytes(lambda: held.append(torch.empty(9_000_000)), CPU) == 36_000_000
    assert peak_bytes(work, CPU) == 2_500_000


def test_latency_is_the_median_without_the_warm_up(monkeypatch):
    ticks_s = iter([0, 100, 0, 1, 0, 2, 0, 9])
    monkeypatch.setattr(meters, "perf_counter", ticks_s.__next__)
    assert median_ms(lambda: None, 3, CPU) == 2000


def test_timed_clips_are_test_clips_from_across_the_dataset():
    splits = pd.DataFrame({"clip": list("abcdeX"), "split": ["test"] * 5 + ["train"]})
    assert timed_clips(splits, 2) == ["b", "d"] and timed_clips(splits, 9) == list("abcde")


def test_each_models_costs_are_its_own(videos, tmp_path, monkeypatch):
    params = small_params({"networks.resnet_lstm.size_px": 224, "networks.resnet_lstm.frames": 2})
    monkeypatch.chdir(tmp_path)
    (tmp_path / "networks").mkdir()
    (tmp_path / "networks/flat.py").write_text(NO_CONVOLUTION)
    names = ["keyframe_plain", "resnet_lstm", "flat"]
    paths = {name: save_untrained(name, params, tmp_path) for name in names}
    paths["again"] = paths["keyframe_plain"]
    costs = efficiency(paths, [videos / "calm/scene00_0.mp4"], 1, CPU)["models"]
    keyframes, lstm, flat, again = costs.values()
    # torchvision gives ResNet-18 11,689,512 parameters, and 1.81 G multiply-adds at 224 pixels.
    assert keyframes["parameters"] == 11_689_512 - 513 * 1000 + 513 * 2
    assert keyframes["size_mb"] == pytest.approx(44.7, abs=0.05)
    assert (lstm["frames_per_clip"], lstm["gflops"]) == (2, pytest.approx(2 * 2 * 1.81, rel=0.01))
    assert flat["gflops"] == pytest.approx(2 * (4 * 3 * 64 * 64) * 2 / 1e9)
    assert again["peak_memory_mb"] == keyframes["peak_memory_mb"] > 2 * 44.7  # with the selector
    assert flat["peak_memory_mb"] < 2
    assert lstm["selection_ms"] == 0 < keyframes["selection_share"] < 1
    assert isinstance(flat["explain_ms"], Undefined) and isinstance(lstm["explain_ms"], float)
