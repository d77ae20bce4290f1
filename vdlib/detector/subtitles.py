"""A scan as SubRip subtitles, which a player shows over the recording."""

import re

from vdlib.arguments import require_instance, validate_arguments
from vdlib.detector.results import Event, Scan

_NOTE_S = 3.0
_NOTHING = "No events found"
_CUE = re.compile(
    r"\d+\n(?P<start>\d+:\d\d:\d\d,\d+) --> (?P<end>\d+:\d\d:\d\d,\d+)\n"
    rf"(?:Possible violence \((?P<score>\d\.\d\d)\)|Not seen: .*|{_NOTHING})"
)


def _stamp(time_s: float) -> str:
    seconds, ms = divmod(round(time_s * 1000), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02},{ms:03}"


@validate_arguments(scan=require_instance(Scan))
def to_srt(scan: Scan) -> str:
    """A cue for each event and each problem. With neither, one cue says so."""
    cues = [(e.start_s, e.end_s, f"Possible violence ({e.score:.2f})") for e in scan.events]
    for problem in scan.problems:
        start_s = problem.start_s or 0.0
        cues.append((start_s, problem.end_s or start_s + _NOTE_S, f"Not seen: {problem.cause}"))
    if scan.score is None and not cues:
        cues.append((0.0, _NOTE_S, "Not seen: nothing was analysed"))
    text = ""
    for number, (*times_s, words) in enumerate(sorted(cues) or [(0.0, _NOTE_S, _NOTHING)], 1):
        span = " --> ".join(_stamp(scan.offset_s + time_s) for time_s in times_s)
        text += f"{number}\n{span}\n{words}\n\n"
    return text


def _parse_stamp(stamp: str) -> float:
    hours, minutes, seconds = map(float, stamp.replace(",", ".").split(":"))
    return 3600 * hours + 60 * minutes + seconds


def parse_events(text: str, offset_s: float = 0.0) -> list[Event] | None:
    """The events in the output of `to_srt`, or None if `text` has a cue from another author."""
    events = []
    for block in text.strip().split("\n\n"):
        if not (cue := _CUE.fullmatch(block)):
            return None
        if cue["score"]:
            start_s, end_s = (_parse_stamp(cue[edge]) - offset_s for edge in ("start", "end"))
            events.append(Event(start_s, end_s, float(cue["score"]), (start_s + end_s) / 2))
    return events
