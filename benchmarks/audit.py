"""How well the audit finds cameras and copies, and what it costs. See docs/audit.md.

python benchmarks/audit.py {leaks,sources,found,copies,scale,merges,long} DATA [OPTIONS]

DATA holds the directories `scfd` and `hockey`. For `leaks` it may hold more datasets in `public`,
listed in `public/manifest.csv` by path, dataset, label and group. Thumbnails are kept in --cache
between runs.
"""

import argparse
import hashlib
import pickle
import resource
import sys
import tempfile
import time
import tracemalloc
from collections import Counter
from itertools import combinations
from pathlib import Path

import av
import numpy as np
import pandas as pd
from PIL import Image
from threadpoolctl import threadpool_limits

from vdlib.datasets.audit import audit
from vdlib.datasets.groups import sets_of, sources_of
from vdlib.datasets.layouts import hockey, scfd
from vdlib.datasets.likeness.cameras import background, same_camera
from vdlib.datasets.listing import Entry
from vdlib.datasets.source_guess import guess_source_links
from vdlib.datasets.split import split_clips
from vdlib.datasets.thumbnail import UNTRIMMED_STEP, thumbnail
from vdlib.params import load_params
from vdlib.video import read_header, read_video

PARAMS = load_params(Path(__file__).parent.parent / "params.yaml")
MADE_UP = {"label": 0, "source": "", "length": 1, "duration_s": 1.0, "fps": 30.0, "window_s": 0.0}
MADE_UP |= {"width": 320, "height": 240, "codec": "h264"}


def shrink(path):
    video = read_video(path, (PARAMS.decode.size_px,) * 2)
    return video.times_s, np.stack([thumbnail(picture) for picture in video.frames])


def cached(args, name, make):
    path = args.cache / f"{name}.pickle"
    if not path.exists():
        args.cache.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(make()))
    return pickle.loads(path.read_bytes())


def read_public_manifest(args):
    return pd.read_csv(args.data / "public/manifest.csv")


def list_entries(args, name):
    if layout := {"scfd": scfd, "hockey": hockey}.get(name):
        return layout.list_clips(args.data / name, PARAMS.folder(name)).entries
    rows = read_public_manifest(args).query("dataset == @name").itertuples()
    return [Entry(args.data / "public" / row.path, row.label, [row.group]) for row in rows]


def real(args, *names):
    """The table that the audit takes, and the thumbnails by key."""

    def load(name):
        rows, small = [], {}
        for entry in list_entries(args, name):
            key, header = str(entry.path), read_header(entry.path)
            times_s, _ = small[key] = shrink(entry.path)
            row = {"dataset": name, "clip": entry.path.name, "label": entry.label, "key": key}
            row |= {"source": "|".join(entry.sources), "window_s": 0.0}
            row |= {"sha256": hashlib.sha256(entry.path.read_bytes()).hexdigest()}
            row |= {"length": len(times_s), "duration_s": times_s[-1] + 1 / header.fps}
            rows.append(row | {k: getattr(header, k) for k in ("fps", "width", "height", "codec")})
        return pd.DataFrame(rows), small

    tables, small = zip(*(cached(args, n, lambda n=n: load(n)) for n in names), strict=True)
    return pd.concat(tables, ignore_index=True), {k: v for part in small for k, v in part.items()}


def made_up(keys):
    return pd.DataFrame({"dataset": "all", "clip": keys, "key": keys, "sha256": keys} | MADE_UP)


def pairs_in(sets):
    return {pair for same in sets for pair in combinations(sorted(same), 2)}


def measure_leak(clips, groups, seed):
    """The fraction of test clips that share a true source with a training clip."""
    splits = split_clips(groups, PARAMS.split.model_copy(update={"seed": seed})).set_index("clip")
    sources = sources_of(clips.set_index("clip"))
    training = sources[splits["split"][sources.index].to_numpy() == "train"]
    leaked = sources.isin(training).groupby(level=0).any()
    return leaked.reindex(splits.index[splits["split"] == "test"]).mean()


def leaks(args):
    """Hide each dataset's sources, guess its groups, and split it with many seeds."""

    def report(title, clips, thumbnails):
        clips = clips.assign(dataset="custom")
        groups, findings = audit(clips.assign(source=""), thumbnails.get, "custom", True)
        findings = findings["custom"]
        print(f"{title}: {findings['clips']} clips, {findings['groups']} groups, ", end="")
        print(f"the largest of {findings['largest_group']}; from {findings['guessed_from']}")
        seeds = [PARAMS.split.seed, *range(args.seeds)]
        default, *fractions = (measure_leak(clips, groups, seed) for seed in seeds)
        if clips["source"].any():
            print(f"  default seed {default:.1%}, mean {np.mean(fractions):.1%}, ", end="")
            print(f"sd {np.std(fractions, ddof=1):.1%}, maximum {max(fractions):.1%}", flush=True)

    def load(root, *names):
        clips, thumbnails = real(args, *names)
        paths = [Path(key).relative_to(args.data / root).as_posix() for key in clips["key"]]
        return clips.assign(clip=paths), thumbnails

    clips, thumbnails = load("scfd", "scfd")
    report("scfd", clips, thumbnails)
    report("scfd, hashes as names", clips.assign(clip=clips["sha256"]), thumbnails)
    report("scfd, one format", clips.assign(width=320, height=240, fps=25.0), thumbnails)
    batches = np.random.default_rng(0).integers(6, size=len(clips)).astype(str)
    report(
        "scfd, random subdirectories", clips.assign(clip=batches + "/" + clips["clip"]), thumbnails
    )
    report("hockey", *load("hockey", "hockey"))
    if (args.data / "public").is_dir():
        class_counts = read_public_manifest(args).groupby("dataset")["label"].nunique()
        for name in class_counts.index[class_counts == 2]:
            report(name, *load(f"public/{name}", name))
        report("all of public", *load("public", *class_counts.index))


def sources(args):
    """SCFD with its sources hidden: the camera guess's precision and recall over pairs of clips."""
    clips, small = real(args, "scfd")
    listed = clips.set_index("clip")["source"].str.split("|").explode()
    true = pairs_in(listed.groupby(listed).groups.values())
    choosing = listed.groupby(level=0).min().isin(sorted(set(listed))[::2])[clips["clip"]]

    def show(name, part, sets):
        found, wanted = pairs_in(sets), true & pairs_in([part["clip"]])
        right = len(found & wanted)
        print(
            f"{name:14}{len(part):4} clips {len(wanted):5} pairs {len(found):5} found  "
            f"precision {right / len(found):.3f}  recall {right / len(wanted):.3f}"
        )
        return found

    halves = {"choosing": clips[choosing.to_numpy()], "other": clips[~choosing.to_numpy()]}
    for name, part in (halves | {"all": clips}).items():
        _, report = audit(part.assign(source=""), small.get, "scfd", True)
        found = show(name, part, report["scfd"]["cameras"])
    print("false:", sorted(found - true))
    missed = Counter(listed[[a]].iloc[0] for a, _ in true - found)
    print("missed, by source:", missed.most_common())
    for name, part in halves.items():
        edges = {clip: background(small[key][1]) for clip, key in part[["clip", "key"]].to_numpy()}
        names = [clip for clip in edges if edges[clip] is not None]
        print(f"{name}: {len(names)} clips pass for fixed; the camera guess alone, by its bar")
        for bar in (0.1, 0.15, 0.2, 0.25, 0.35, 0.5):
            sets = sets_of(len(names), same_camera([edges[clip] for clip in names], bar))
            show(f"  {bar}", part, [[names[row] for row in same] for same in sets])


def found(args):
    """The report on the datasets as they are."""
    clips, small = real(args, "scfd", "hockey")
    for name, report in audit(clips, small.get, "scfd", True)[1].items():
        for key, value in report.items():
            for item in value or ["none"] if isinstance(value, list) else [value]:
                print(f"{name} {key}: {item}")


def encode(frames, fps, codec="libx264", crf=28):
    with tempfile.TemporaryDirectory() as folder:
        with av.open(path := Path(folder) / "copy.mkv", "w") as output:
            options = {"crf": str(crf), "preset": "veryfast"} if codec == "libx264" else {}
            stream = output.add_stream(codec, rate=fps, options=options, bit_rate=150_000)
            stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
            stream.cctx.thread_count = 1
            for picture in frames:
                picture = np.ascontiguousarray(picture, np.uint8)
                output.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
            output.mux(stream.encode(None))
        return shrink(path)


def copies_of(path):
    video, fps = read_video(path, (240, 320)), round(read_header(path).fps)
    frames, count = video.frames, len(video.frames)
    at_12 = frames[np.searchsorted(video.times_s, np.arange(0, video.times_s[-1], 1 / 12))]

    def resized(frames):
        return [np.asarray(Image.fromarray(picture).resize((160, 90))) for picture in frames]

    return {
        "H.264 at CRF 38": encode(frames, fps, crf=38),
        "MPEG-4 at 150 kbit/s": encode(frames, fps, "mpeg4"),
        "160x90": encode(resized(frames), fps),
        "12 frames a second": encode(at_12, 12),
        "middle 60%": encode(frames[count // 5 : count - count // 5], fps),
        "brighter": encode((frames * np.float32(1.15) + 15).clip(0, 255), fps),
        "mirrored": encode(frames[:, :, ::-1], fps),
        "letterboxed": encode(np.pad(frames, ((0, 0), (34, 34), (0, 0), (0, 0))), fps),
        "small, 12 fps, cut": encode(resized(at_12[len(at_12) // 4 :]), 12, crf=33),
        "cropped by 10%": encode(frames[:, 12:-12, 16:-16], fps),
    }


def copies(args):
    """Every fourth clip is copied in each way, and hidden among the 600 real ones."""
    clips, small = real(args, "scfd", "hockey")
    keys, chosen = list(clips["key"]), clips[::4]
    made = cached(args, "copies", lambda: {key: copies_of(Path(key)) for key in chosen["key"]})

    def groups(extra):
        kept, _ = audit(made_up([*keys, *extra]), (small | extra).get, "all", False)
        return kept.set_index("clip")["group"]

    before = groups({})
    for way in made[keys[0]]:
        group = groups({f"{key}+": made[key][way] for key in made})
        hits = chosen["key"].map(lambda key, group=group: group[key] == group[f"{key}+"])
        wrong = before[group.index.str.rstrip("+")].groupby(group.to_numpy()).nunique() - 1
        print(f"{way:22}", hits.groupby(chosen["dataset"]).sum().to_dict(), end=" ")
        print(f"{hits.sum()} of {len(hits)}; false links {wrong.sum()}")
    hits = 0
    for first in range(0, len(chosen), 15):
        part = list(chosen["key"][first : first + 15])
        shots = [made[key]["160x90"] for key in part]
        starts_s = np.cumsum([0] + [times_s[-1] + times_s[1] for times_s, _ in shots])
        times_s = np.concatenate([shot[0] + starts_s[n] for n, shot in enumerate(shots)])
        pictures = np.concatenate([shot[1] for shot in shots])
        group = groups({"long": (times_s[::UNTRIMMED_STEP], pictures[::UNTRIMMED_STEP])})
        hits += (group[part] == group["long"]).sum()
    print(f"in an untrimmed video: {hits} of {len(chosen)}")


def synthesiser(args):
    """Makes five seconds at 30 fps: a real background and the movement of two real clips."""
    pictures = [p.astype(np.int16) for _, p in real(args, "scfd")[1].values() if len(p) > 20]
    scenes = [np.median(clip, axis=0).astype(np.int16) for clip in pictures]
    movements = [clip - scene for clip, scene in zip(pictures, scenes, strict=True)]

    def displaced(array, rng):
        return np.rot90(
            np.roll(array, rng.integers(32, size=2), (-2, -1)), rng.integers(4), (-2, -1)
        )

    def make(number, camera):
        rng = np.random.default_rng([0, camera])
        clip = sum(displaced(scenes[n], rng) for n in rng.integers(len(scenes), size=3)) // 3
        rng = np.random.default_rng([1, number])
        for movement in (movements[n] for n in rng.integers(len(movements), size=2)):
            last, frames = len(movement) - 1, np.arange(150) * rng.uniform(0.6, 1.2)
            to_and_fro = abs((frames.astype(int) + rng.integers(2 * last)) % (2 * last) - last)
            clip = clip + displaced(movement, rng)[to_and_fro] // 2
        return clip.clip(0, 255).astype(np.uint8)

    return make


def timed(keys, thumbnails):
    start = time.perf_counter()
    report = audit(made_up(keys), thumbnails, "all", True)[1]["all"]
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_mb = peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    print(f"{len(keys)} clips: {seconds:.0f} s, peak {peak_mb:.0f} MB; ", end="")
    print(f"{report['groups']} groups, the largest of {report['largest_group']}")
    return pairs_in(copy["clips"] for copy in report["copies"])


def scale(args):
    """Synthetic clips, of which one in 100 is a trimmed, darker copy at half the frame rate."""
    make, cameras = synthesiser(args), args.cameras or args.clips // 10

    def thumbnails(key):
        number = int(key.rstrip("+"))
        pictures = make(number, number % cameras)
        if key.endswith("+"):
            return np.arange(55) / 15, (pictures[41::2] * 0.9).astype(np.uint8)
        return np.arange(150) / 30, pictures

    planted = {(str(number), f"{number}+") for number in range(args.clips // 100)}
    keys = [*map(str, range(args.clips - len(planted))), *(copy for _, copy in planted)]
    pairs = timed(keys, thumbnails)
    print(f"copies found: {len(pairs & planted)} of {len(planted)}; false: {len(pairs - planted)}")


def merges(args):
    """The cost of the merges by path and format alone, on two runs of numbered clips."""
    rng, indices = np.random.default_rng(0), np.arange(args.clips)
    paths = [f"{('calm', 'fight')[index % 2]}/{index // 2}.mp4" for index in indices]
    clips = made_up(paths).assign(label=indices % 2)
    appearances = dict(zip(paths, rng.integers(50_000, size=(args.clips, 8, 8)), strict=True))
    start_s = time.process_time()
    guess_source_links(clips, clips.index.to_series(), appearances)
    print(f"{args.clips} clips: {time.process_time() - start_s:.2f} s of CPU time")
    tracemalloc.start()
    guess_source_links(clips, clips.index.to_series(), appearances)
    print(f"peak allocation {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")


def long(args):
    """Nine synthetic hours from one camera, and 100 clips cut from them."""
    make, shots, kept = synthesiser(args), 9 * 720, 150 // UNTRIMMED_STEP
    video = np.empty((shots * kept, *make(0, 0).shape[1:]), np.uint8)
    for shot in range(shots):
        video[shot * kept : (shot + 1) * kept] = make(shot, 0)[::UNTRIMMED_STEP]

    def thumbnails(key):
        if key == "long":
            return np.arange(len(video)) * UNTRIMMED_STEP / 30, video
        return np.arange(143) / 30, make(int(key), 0)[7:]

    pairs = timed(["long", *map(str, range(0, 6400, 64))], thumbnails)
    print(f"found in the long video: {sum('long' in pair for pair in pairs)} of 100")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "what", choices=["leaks", "sources", "found", "copies", "scale", "merges", "long"]
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--clips", type=int, default=3000)
    parser.add_argument("--seeds", type=int, default=100, help="of the split")
    parser.add_argument("--cameras", type=int, help="by default, one for every ten clips")
    parser.add_argument("--cache", type=Path, default=Path("data/audit_benchmark"))
    arguments = parser.parse_args()
    with threadpool_limits(1):
        globals()[arguments.what](arguments)
