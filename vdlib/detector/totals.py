"""The analysed time of scans, as the summary line and the review page state it."""

from vdlib.detector.results import Scan

_MIN_REPORTED_S = 1.0  # a shorter difference is the rounding of window edges


def compute_unanalysed_s(scan: Scan) -> float:
    """The part of `duration_s` that has no score, or 0 if that is negligible."""
    unanalysed_s = scan.duration_s - scan.analysed_s
    return unanalysed_s if unanalysed_s >= _MIN_REPORTED_S else 0.0
