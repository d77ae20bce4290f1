"""Time six jobs beside two baselines, and check that all three give the same answers."""

import argparse
import json
import statistics
import sys
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import torch

from benchmarks.bench.check import TOLERANCES, compare, compare_epochs, control
from benchmarks.bench.footage import decoding_s
from benchmarks.bench.jobs import Job, Workload
from benchmarks.bench.study import BenchError, list_clips, module
from vdlib.models.backbone import pretrained_backbone
from vdlib.progress import say

JOBS, WAYS = list(TOLERANCES), ["ours", "plain", "tuned"]
_CLIPS = {"score": 300, "features": 80, "probe": 60, "finetune": 60, "robustness": 40}
_LEAST_CLIPS = defaultdict(lambda: 2, probe=4, finetune=4)  # both classes, on both sides
# glibc then keeps freed memory, as vdlib has it do.
_ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "MALLOC_ARENA_MAX": "1",
}
# The collector is off while torch is imported, as in vdlib's stages.
_TUNED = "import gc; gc.disable(); from benchmarks.bench.{} import main; main()"
# Asking whether there is a card then leaves the process free to fork.
_FORKABLE = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}


def _at_least(least: int, text: str) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"{text!r} should be a whole number from {least}")
    return int(text)


def _clips(text: str) -> dict[str, int]:
    job, _, count = text.rpartition("=")
    if job and job not in JOBS[:-1]:
        raise argparse.ArgumentTypeError(f"{job!r} should be one of {', '.join(JOBS[:-1])}")
    return {own: _at_least(_LEAST_CLIPS[own], count) for own in ([job] if job else _CLIPS)}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.bench", description=__doc__)
    add = parser.add_argument

    def number(name: str, default: int | None, least: int, about: str) -> None:
        add(
            name, type=lambda text: _at_least(least, text), default=default, metavar="N", help=about
        )

    add("folder", type=Path, help="the clips, in a folder for each class")
    add("--jobs", nargs="+", choices=JOBS, default=JOBS)
    sizes = " ".join(f"{job}={count}" for job, count in _CLIPS.items())
    add("--clips", nargs="+", type=_clips, default=[], metavar="[JOB=]N", help=f"default: {sizes}")
    add("--device", choices=["cpu", "cuda"], help="default: cuda if torch finds one")
    add("--card-code", action="store_true", help="to test it, run tuned's code for a card on a CPU")
    number("--repeats", 3, 1, "of each way")
    number("--plain-repeats", None, 1, "plain runs only in the first N repeats")
    number("--probe-epochs", 15, 1, "of each run of the grid")
    number("--plain-runs", 1, 1, "of probe's 36 and robustness's 9; the rest is projected")
    number("--plain-epochs", 5, 1, "of each run of probe; the rest is projected")
    number("--finetune-epochs", 5, 1, "of the whole backbone")
    number("--scan-s", 600, 3, "the length of the scanned video")
    add("--scan-model", nargs="+", choices=["motion", "transformer"], default=["motion"])
    add("--output", type=Path, default=Path("data/bench.json"))
    options = parser.parse_args()
    options.clips = _CLIPS | {job: n for given in options.clips for job, n in given.items()}
    options.plain_repeats = min(options.plain_repeats or options.repeats, options.repeats)
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error(f"--device cuda, but torch {torch.__version__} finds no CUDA device")
    options.device = options.device or ("cuda" if torch.cuda.is_available() else "cpu")
    options.card_code |= options.device == "cuda"
    return options


def _decoding(kind: str, job: Job) -> dict:
    """What depends on a job's files alone: the decoder of tuned, and the limit that they set."""
    trial = json.loads(job.study.run(module("trial", kind), **_ALLOCATOR)[1])
    for decoder, cause in trial["unusable"].items():
        say(f"{decoder} cannot be used, and is left out: {cause}")
    if not (seconds := trial["seconds"]):
        raise BenchError("neither torchcodec nor decord2 works; install the extra `bench`")
    return {
        "decoding_alone_s": round(decoding_s(job.study.files()), 2),
        "tuned_decoder": min(seconds, key=seconds.get),
        "decoder_trial_s": seconds,
    }


def _limit(kind: str, job: Job, decoding_alone_s: float) -> dict:
    passes = json.loads(job.study.run(module("alone", kind), HF_HUB_OFFLINE="1")[1])
    backbone_s = sum(own["count"] / own["per_s"] for own in passes.values())
    # A card works while the cores decode. Without one, the two take turns on the same cores.
    limit_s = (max if job.study.device == "cuda" else sum)([decoding_alone_s, backbone_s])
    return {
        "backbone_alone_s": round(backbone_s, 2),
        "backbone_passes": passes,
        "limit_s": round(limit_s, 2),
    }


def _once(kind: str, job: Job, way: str, tuned: list[str]) -> tuple[dict[str, float], dict]:
    """The seconds of each step of one way, from nothing but the files, and its answers."""
    study, steps, variables = job.study, {}, {"HF_HUB_OFFLINE": "1"}
    study.empty()
    if way == "ours":
        for step, command in job.commands.items():
            # Only `vd scan` gets an empty cache folder: the usual one holds the backbone's weights.
            cache = {"XDG_CACHE_HOME": str(study.folder / "cache")} if kind == "scan" else {}
            steps[step], printed = study.run(command, **variables, **cache)
        return steps, job.answers(printed)
    if way == "plain":
        steps["measured"] = study.run(module("plain", kind, "opencv"), **variables)[0]
    else:
        steps["measured"] = study.run(tuned, **variables, **_ALLOCATOR, **_FORKABLE)[0]
    with np.load(study.folder / "out/answers.npz") as file:
        answers = dict(file)
    if projected_s := float(answers.pop("projected_s", 0)):
        steps["projected"] = projected_s
    return steps, answers


def _check(kind: str, job: Job, way: str, answers: dict[str, dict]) -> dict:
    if way == "tuned":
        return compare(kind, answers["ours"], answers[way])
    if "plain_epochs" in job.sizes and job.sizes["plain_epochs"] < job.sizes["epochs"]:
        # Ours keeps only its best epoch, which may come later. Tuned has all, and is held to ours.
        found = compare_epochs(kind, answers["tuned"], answers[way], job.plain_answers)
        return {**found, "against": "tuned"}
    return compare(kind, answers["ours"], answers[way], job.plain_answers)


def _median(values) -> float:
    return round(statistics.median(values), 2)


def measure(name: str, kind: str, job: Job, decoding: dict, options: argparse.Namespace) -> dict:
    pretrained_backbone(job.study.params.backbone)  # any download happens here, untimed
    decoder, runs, checks = decoding["tuned_decoder"], defaultdict(list), defaultdict(list)
    code = "card" if options.card_code else "tuned"
    tuned = [sys.executable, "-c", _TUNED.format(code), kind, decoder]
    limit = _limit(kind, job, decoding["decoding_alone_s"])
    for repeat in range(options.repeats):
        answers = {}
        # Each way goes first in turn, so that a drift in the machine's speed falls on all.
        for way in WAYS[repeat % 3 :] + WAYS[: repeat % 3]:
            if way != "plain" or repeat < options.plain_repeats:
                steps, answers[way] = _once(kind, job, way, tuned)
                runs[way].append(steps)
                say(f"{name}, repeat {repeat + 1}, {way}: {sum(steps.values()):.1f} s")
        for way in WAYS[1:]:
            if way in answers:
                checks[way].append(_check(kind, job, way, answers))
    result = {}
    for way in WAYS:
        totals = [sum(steps.values()) for steps in runs[way]]
        result[f"{way}_s"] = _median(totals)
        result[f"{way}_spread_s"] = [round(min(totals), 2), round(max(totals), 2)]
        result[f"{way}_steps_s"] = {k: _median(run[k] for run in runs[way]) for k in runs[way][0]}
    worst = {
        way: max(own, key=lambda check: (not check["agrees"], check.get("mean", np.inf)))
        for way, own in checks.items()
    }
    return result | {
        "agrees": all(check["agrees"] for check in worst.values()),
        "differences": {**worst, "control": control(kind, answers["ours"])},
        "tolerance": dict(zip(("mean", "most"), TOLERANCES[kind], strict=True)),
        **decoding,
        **limit,
        "tuned_code": code,
        "sizes": {**job.sizes, "repeats": options.repeats, "plain_repeats": options.plain_repeats},
        "machine": {
            "device": options.device,
            "card": torch.cuda.get_device_name() if options.device == "cuda" else None,
            "cores": joblib.cpu_count(),
            "bf16": torch.cpu._is_avx512_bf16_supported(),
            **{own: version(own) for own in ("torch", "timm", "av", decoder)},
        },
    }


def _row(name: str, result: dict) -> str:
    times = (
        "{:.1f} ({:.1f} to {:.1f})".format(result[f"{w}_s"], *result[f"{w}_spread_s"]) for w in WAYS
    )
    ratios = (f"{result[f'{way}_s'] / result['ours_s']:.2f}x" for way in WAYS[1:])
    remarks = ["agree" if result["agrees"] else f"DIFFER: {result['differences']}"]
    if result["differences"]["control"]["agrees"]:
        remarks.append("too alike for the check to tell them apart")
    if "projected" in result["plain_steps_s"]:
        remarks.append("plain's time is projected")
    alone_s = (result[key] for key in ("decoding_alone_s", "limit_s"))
    limit = (f"{own:.1f} ({result['ours_s'] / max(own, 0.01):.2f}x)" for own in alone_s)
    return f"| {' | '.join([f'`{name}`', *times, *ratios, *limit, '; '.join(remarks)])} |"


def main() -> None:
    options, results = _options(), {}
    options.output.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="vdlib-bench-") as scratch:
        workload = Workload(
            Path(scratch), list_clips(options.folder, Path(scratch, "all")), options
        )
        for kind in dict.fromkeys(options.jobs):
            say(f"{kind}: preparing")
            decoding = None
            for name, job in workload.jobs(kind):
                decoding = decoding or _decoding(kind, job)
                results[name] = measure(name, kind, job, decoding, options)
                # After each job, so that a long run that is stopped keeps what it has.
                options.output.write_text(json.dumps(results, indent=2) + "\n")
    print(
        "| job | ours, s | plain, s | tuned, s | against plain | against tuned "
        "| decoding alone, s (ours over it) | with the backbone | answers |"
    )
    print("|---" * 9 + "|")
    print(*(_row(*item) for item in results.items()), sep="\n")
    if differing := [name for name, result in results.items() if not result["agrees"]]:
        raise BenchError(f"the three ways give different answers in {', '.join(differing)}")


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"Error: {error}")
