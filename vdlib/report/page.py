"""The sections in their order, and the files that they become."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from vdlib.report.anova import anova
from vdlib.report.answer import answer
from vdlib.report.audit import audit
from vdlib.report.calibration import calibration
from vdlib.report.comparison import comparison
from vdlib.report.curves import confusion, ranking, training
from vdlib.report.dataset import dataset
from vdlib.report.export import to_csv, to_latex
from vdlib.report.figure import Figure, house_style
from vdlib.report.groups import groups
from vdlib.report.inputs import Inputs
from vdlib.report.pictures import heat_maps, mistakes
from vdlib.report.provenance import provenance
from vdlib.report.robustness import robustness, transfer
from vdlib.report.section import TEMPLATES, Block, Gallery
from vdlib.report.speed import radar, speed
from vdlib.report.table import Table
from vdlib.report.untrimmed import untrimmed
from vdlib.report.variants import ablations, budgets
from vdlib.store.frames import Frames


def _sections(inputs: Inputs, frames: Frames) -> dict[str, list[Block]]:
    sections = {
        "Dataset and keyframes": dataset(inputs),
        "Audit": audit(inputs),
        **({"Untrimmed video": untrimmed(inputs)} if frames.untrimmed else {}),
        "Frame budgets": budgets(inputs),
        "Ablations": ablations(inputs),
        "Model comparison": comparison(inputs),
        "ROC and precision-recall": ranking(inputs),
        "Calibration": calibration(inputs),
        "Confusion matrices": confusion(inputs),
        "Errors by group": groups(inputs),
        "Training curves": training(inputs),
        "Robustness": robustness(inputs),
        "Transfer": transfer(inputs),
        "Spread over seeds": anova(inputs),
        "Radar chart": radar(inputs),
        "Accuracy against speed": speed(inputs),
        "Heat maps": heat_maps(inputs),
        "Most confident mistakes": mistakes(inputs, frames),
        "Settings and versions": provenance(inputs),
    }
    with house_style():
        return {
            title: [block for block in blocks if not isinstance(block, Table) or block.rows]
            for title, blocks in sections.items()
        }


def _files(block: Block) -> Iterator[tuple[str, str]]:
    if isinstance(block, Table):
        yield f"tables/{block.name}.csv", to_csv(block)
        yield f"tables/{block.name}.tex", to_latex(block)
    elif isinstance(block, Figure):
        yield f"figures/{block.name}.svg", block.svg
    elif isinstance(block, Gallery):
        for figure in block.figures:
            yield from _files(figure)


def _image_uri(figure: Figure) -> str:
    # As an image, an SVG runs no script and shares no ids with the others.
    return "data:image/svg+xml," + quote(figure.svg, safe=" /=:;,+")


def write_report(inputs: Inputs, frames: Frames, folder: Path) -> Path:
    """Write the page, `tables/` and `figures/` into `folder`, and return the page's path."""
    sections = _sections(inputs, frames)
    page = TEMPLATES.get_template("page.html").render(
        params=inputs.params,
        folds=inputs.folds,
        answer=answer(inputs),
        sections=sections,
        kind=lambda block: type(block).__name__,
        image_uri=_image_uri,
    )
    for part in ("tables", "figures"):
        # A file of an earlier run would pass for one of this run.
        shutil.rmtree(folder / part, ignore_errors=True)
        (folder / part).mkdir(parents=True, exist_ok=True)
    files = [file for blocks in sections.values() for block in blocks for file in _files(block)]
    for name, text in [*files, ("index.html", page)]:
        (folder / name).write_text(text, encoding="utf-8", newline="\n")
    return folder / "index.html"
