"""Write the page, and its tables and figures as files."""

from stages import DATA, METRICS, PROJECT, run
from vdlib.params import Params
from vdlib.progress import say
from vdlib.report.inputs import Inputs
from vdlib.report.page import write_report
from vdlib.store.frames import Frames


def main(params: Params) -> None:
    inputs = Inputs.read(params, DATA, METRICS)
    page = write_report(inputs, Frames.of(params, PROJECT), DATA / "report")
    say(f"The report is {page.as_posix()}")


if __name__ == "__main__":
    run(main)
