"""Run a dvc command, then print each stage's time and peak memory.

python benchmarks/pipeline.py repro
python benchmarks/pipeline.py exp run -S dataset=scfd
"""

import re
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil


def memory_bytes(root: psutil.Process) -> int:
    """What a process and its children hold; on Linux a shared page counts once."""
    total = 0
    with suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            info = process.memory_full_info()
            total += getattr(info, "pss", info.rss)
    return total


def main() -> None:
    names, starts, peaks = ["dvc"], [time.perf_counter()], [0]
    dvc = psutil.Popen(["dvc", *sys.argv[1:]], stdout=subprocess.PIPE, text=True)

    def watch() -> None:
        while dvc.poll() is None:
            peaks[-1] = max(peaks[-1], memory_bytes(dvc))
            time.sleep(0.5)

    threading.Thread(target=watch, daemon=True).start()
    for line in dvc.stdout:
        if stage := re.match(r"Running stage '(.*)'", line):
            names.append(stage[1])
            starts.append(time.perf_counter())
            peaks.append(0)
    code, end = dvc.wait(), time.perf_counter()
    print(f"{'stage':28}{'seconds':>9}{'GB':>6}")
    for name, start, stop, peak in zip(names, starts, [*starts[1:], end], peaks, strict=True):
        print(f"{name:28}{stop - start:9.1f}{peak / 1e9:6.1f}")
    print(f"{'total':28}{end - starts[0]:9.1f}{max(peaks) / 1e9:6.1f}")
    sys.exit(code)


if __name__ == "__main__":
    main()
