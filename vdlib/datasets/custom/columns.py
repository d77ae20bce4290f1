"""Which column of a CSV holds what: by its header, or else by its cells."""

import re
from collections.abc import Sequence

from vdlib.datasets.custom.labels import CODES, SPLITS, key
from vdlib.datasets.listing import VIDEO_SUFFIXES

_SECONDS = "(time)?(in)?(s|secs?|seconds?|h?h?:?m?m:?ss)?"
_CLASS = "(is|has|contains)?({})(label|flag|yn|yesno|01)?"
# Of several columns that could play a part, the one that matches the earliest pattern does.
_HEADERS = {
    "path": [
        "(video|clip|file|rel|relative|full)?(file)?paths?",
        "(video|clip)?file(name)?s?",
        "(video|clip)(name)?s?",
        "name|(video|clip)id",
    ],
    "label": [
        "(video|clip|class)?labels?(name)?",
        _CLASS.format("violent|violence|fight|fighting"),
        "class(es|name)?",
        "(class|label)(id|idx|index)|category|target|groundtruth|gt|annotation|y",
        _CLASS.format("(no|non|not)(violent|violence|fight|fighting)|normal|calm|safe|peaceful"),
    ],
    "group": [
        "groups?(id|name)?",
        "cam(era)?(id|name|no|number)?",
        "source(video)?(id|name)?",
        "(scene|location|site|session|subject)(id|name)?",
    ],
    "split": ["(data|official)?split", "subset|partition|traintest|trainvaltest", "set"],
    "start": [f"(event|time)?(start|begin){_SECONDS}"],
    "end": [f"(event|time)?(end|stop){_SECONDS}"],
    "start_frame": ["(start|begin|first)frame|framestart"],
    "end_frame": ["(end|stop|last)frame|frameend"],
}
_VIDEO_ENDINGS = tuple(VIDEO_SUFFIXES)


def _word(header: str) -> str:
    return re.sub(r"\W", "", key(header))


def names_video(cell: str) -> bool:
    return cell.lower().endswith(_VIDEO_ENDINGS)


def inverts(header: str) -> bool:
    """Whether a label column is named for the non-violent class, so that 1 may mean that."""
    return bool(re.fullmatch(_HEADERS["label"][-1], _word(header)))


def like_a_time(header: str) -> bool:
    return _word(header).startswith(("start", "end"))


def by_header(cells: Sequence[str]) -> dict[str, list[int]]:
    """For each part that some column could play, those columns, best first."""
    words = [_word(cell) for cell in cells]
    found = {
        part: [n for like in patterns for n, word in enumerate(words) if re.fullmatch(like, word)]
        for part, patterns in _HEADERS.items()
    }
    return {part: places for part, places in found.items() if places}


def by_content(rows: Sequence[Sequence[str]], classes: dict[str, int]) -> dict[str, int]:
    """The column of each part in a sheet with no header; none if there is any doubt."""
    columns: dict[int, list[str]] = {}
    for row in rows:
        for place, cell in enumerate(row):
            if cell:
                columns.setdefault(place, []).append(cell)
    paths = [n for n, cell in enumerate(rows[0]) if names_video(cell) or re.search(r"[/\\]", cell)]
    rest = {n: set(map(key, cells)) for n, cells in columns.items() if n not in paths}
    splits = [n for n, words in rest.items() if words & SPLITS.keys()]
    rest = {n: words for n, words in rest.items() if n not in splits}
    labels = [n for n in rest if len(rest) == 1 or rest[n] & (classes.keys() | CODES.keys())]
    groups = [n for n in rest if n not in labels]
    found = {"path": paths, "label": labels, "split": splits, "group": groups}
    # Numbers could as well be times or lengths as cameras.
    numbers = any(re.fullmatch("[-0-9.,:]+", word) for n in groups for word in rest[n])
    if not paths or not labels or numbers or any(len(places) > 1 for places in found.values()):
        return {}
    return {part: places[0] for part, places in found.items() if places}
