"""Videos that cannot be used: each is named, and too many stop the run."""

from typing import TYPE_CHECKING

from vdlib.errors import InputError
from vdlib.params import MAX_CLIP_FRAMES

if TYPE_CHECKING:  # every worker that decodes would wait for it
    import pandas as pd

TOO_LONG = (
    f"it has more than the {MAX_CLIP_FRAMES:,} frames that a clip may have; long videos need "
    "datasets.custom.untrimmed"
)


def check_faults(manifest: "pd.DataFrame", faults: "pd.Series", max_share: float) -> None:
    """Stop if too many of a dataset's rows have a fault. One is too many only at a share of 0."""
    bad = faults != ""
    if bad.all() or bad.sum() > max(max_share > 0, round(max_share * len(manifest), 6)):
        lines = "".join("\n  " + manifest["clip"][bad] + ": " + faults[bad])
        raise InputError(
            f"{bad.sum()} of the {len(manifest)} videos of {manifest['dataset'].iloc[0]} cannot be "
            f"used, which is past decode.max_bad_share = {max_share}. Mend or remove them, or "
            f"raise that share:{lines}"
        )


def check_headers(manifest: "pd.DataFrame", max_share: float) -> None:
    """The same before any decoding, from what the layout and the files' headers tell."""
    long = (manifest["header_frames"] > MAX_CLIP_FRAMES) & (manifest["window_s"] == 0)
    check_faults(manifest, manifest["fault"].mask(long, TOO_LONG), max_share)
