"""The whole report, from runs of several shapes, on disk and in a browser."""

import html
import json
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score

from tests.finished_run import predictions_of, write_run
from tests.predictions import fake_windows, rows_of, sklearn_run
from tests.study import ROOT
from vdlib.report.answer import answer
from vdlib.report.inputs import Inputs
from vdlib.report.page import write_report
from vdlib.store.frames import Frames

SCRIPT = "<script>alert('é')</script>"
NAMES = [SCRIPT, "=1+1", '"><img src=x onerror=alert(1)>', "-2 {{7*7}} \\input{x}\x01", "暴力" * 60]
CONDITIONS = ["clean", "dark", "noise", "cut", "pan", "black"]
OWN_MODEL = "my$^{net$"  # not valid as mathtext
SKILLS = {
    "transformer": 1.5, "transformer_8": 1.0, "no_position": 1.0, "keyframe_cbam": 5.0,
    "all_frames_cbam": 4.0, "keyframe_plain": 1.0, OWN_MODEL: -1.0,
}  # fmt: skip


def build(folder, predictions, changes=None, windows=None):
    params = write_run(folder, predictions, changes, windows)
    inputs = Inputs.read(params, folder / "data", folder / "metrics")
    return write_report(inputs, Frames.of(params, folder), folder / "data/report").parent


def words(report, start="<header", end="</header>"):
    """The text of a stretch of the page."""
    page = (report / "index.html").read_text("utf-8")
    return html.unescape(re.sub("<[^>]*>", "", page[page.index(start) : page.index(end)]))


def table(report, name, index=None):
    return pd.read_csv(report / "tables" / f"{name}.csv", index_col=index)


def texts(figure):
    return ["".join(node.itertext()) for node in ElementTree.parse(figure).iterfind(".//{*}text")]


@pytest.fixture(scope="module")
def predictions():
    """Every model gets the clips of NAMES wrong, and their groups are named alike."""
    rows = predictions_of(SKILLS, conditions=CONDITIONS, target="hockey")
    names = {f"{4 * i:04}.mp4": name for i, name in enumerate(NAMES)}
    rows.loc[rows["clip"].isin(names), "score"] = 1.0
    return rows.replace({"clip": names, "group": {"0000": "@group", "0001": SCRIPT}})


@pytest.fixture(scope="module")
def report(predictions, tmp_path_factory):
    changes = {"bootstrap.resamples": 1000, "datasets.scfd.url": "https://me:token@example.org/x"}
    return build(tmp_path_factory.mktemp("run"), predictions, changes)


def seed_mean(predictions, metric, **values):
    runs = rows_of(predictions, **values).groupby("seed")
    return np.mean([sklearn_run(run)[metric] for _, run in runs])


def test_the_page_leads_with_the_chosen_model_its_interval_and_its_rivals(report, predictions):
    bootstrap = json.loads((report.parent.parent / "metrics/bootstrap.json").read_text())
    bounds = bootstrap["intervals"]["keyframe_cbam"]["mcc"]["by_group"]
    mcc, lead = seed_mean(predictions, "mcc", model="keyframe_cbam"), words(report)
    assert "Validation chose keyframe_cbam" in lead
    shown = re.search(r"MCC of (\S+) \(95% interval (\S+) to (\S+)\)", lead).groups()
    assert list(map(float, shown)) == pytest.approx([mcc, bounds["low"], bounds["high"]], abs=6e-4)
    better_than, not_told_from = lead.split(". It cannot tell keyframe_cbam from ")
    assert better_than.endswith(f"better than transformer_8 and {OWN_MODEL}")
    assert "all_frames_cbam" in not_told_from.splitlines()[0]


def test_demo_data_few_groups_and_unconverged_runs_are_flagged(report):
    lead = words(report)
    assert "no evidence of accuracy" in lead
    assert "Unreliable intervals. The test split has 10 groups" in lead
    assert "In 7 of 21 runs the last epoch was the best" in lead


def test_every_table_and_figure_of_both_studies_is_on_the_page_and_in_a_file(report):
    tables = """dataset splits keyframes audit left_out joined shortcuts
        budgets_frozen budgets_fine_tuned ablations_frozen
        ablations_fine_tuned ablations_keyframe comparison against_chosen test_metrics
        validation_metrics test_by_seed intervals mcc_differences
        calibration confusion groups groups_all groups_hockey runs
        robustness_worst robustness
        robustness_by_seed transfer transfer_intervals anova_models tukey_models anova_probe
        tukey_probe radar efficiency file_to_score pointing mistakes training settings plans
        versions"""
    figures = """keyframes budgets comparison roc precision_recall reliability confusion
        training_loss training_composite robustness false_alarms transfer_hockey violin_accuracy
        radar accuracy_speed heat_map_keyframe_cbam_tp mistake_1"""
    page = words(report, "<main", "</main>")
    assert re.findall(r"tables/(\w+)\.csv", page) == tables.split()
    assert [
        n for n in re.findall(r"figures/(\w+)\.svg", page) if n in figures.split()
    ] == figures.split()
    for name in tables.split():
        assert len(table(report, name)) and (report / f"tables/{name}.tex").exists()
    drawn = {figure.name for figure in (report / "figures").iterdir() if texts(figure)}
    assert drawn == set(re.findall(r"figures/(\S+\.svg)", page))


def test_tables_hold_what_scikit_learn_computes(report, predictions):
    def expected(metric, **values):
        return seed_mean(predictions, metric, model=OWN_MODEL, **values)

    noise = table(report, "robustness", ["Model", "Condition"]).loc[OWN_MODEL, "noise"]
    pairs = [
        (table(report, "comparison", "Model")["Test MCC"][OWN_MODEL], expected("mcc")),
        (table(report, "test_metrics", "Model")["PR-AUC mean"][OWN_MODEL], expected("pr_auc")),
        (table(report, "confusion", "Model")["FP"][OWN_MODEL], expected("fp")),
        (noise["MCC change mean"], expected("mcc", condition="noise") - expected("mcc")),
        (noise["Extra false negatives mean"], expected("fn", condition="noise") - expected("fn")),
    ]
    assert expected("mcc") < 0
    np.testing.assert_allclose(*zip(*pairs, strict=True), atol=1e-4)


def test_calibration_is_of_all_seeds_clean_test_scores(report, predictions):
    row = table(report, "calibration", "Model").loc["no_position"]
    for column, metric in {"Brier score": "brier", "Log loss": "log_loss"}.items():
        expected = seed_mean(predictions, metric, model="no_position")
        assert row[column] == pytest.approx(expected, abs=1e-4)
    assert row["By group low"] < row["Brier score"] < row["By group high"]
    assert row["Brier score of a constant"] == 0.25
    rows = rows_of(predictions, model="no_position")
    gaps = (rows["score"] - rows["label"]).groupby(np.ceil(10 * rows["score"]))
    error = gaps.sum().abs().sum() / len(rows)
    assert row["Expected calibration error"] == pytest.approx(error, abs=1e-4)
    assert " ".join(map(str, gaps.size())) in " ".join(texts(report / "figures/reliability.svg"))
    assert "calibrated on validation" not in words(report, "<main", "</main>")


def test_a_condition_without_an_mcc_is_shown_by_its_false_alarms(report):
    for name, shown in {"robustness": CONDITIONS[1:-1], "false_alarms": CONDITIONS}.items():
        assert [t for t in texts(report / f"figures/{name}.svg") if t in CONDITIONS] == shown


def test_the_worst_change_is_found_among_the_studys_and_the_further_conditions(report, predictions):
    row = table(report, "robustness_worst", "Model").loc["keyframe_cbam"]
    mcc = {c: seed_mean(predictions, "mcc", model=row.name, condition=c) for c in CONDITIONS}
    for family, names in {"study": ["dark", "noise"], "further": ["cut", "pan"]}.items():
        worst = min(names, key=mcc.get)
        assert row[f"Worst {family} condition"] == worst
        change = mcc[worst] - mcc["clean"]
        assert row[f"Worst {family} change mean"] == pytest.approx(change, abs=1e-4)


def test_budgets_and_ablations_of_the_sampling_study_are_of_validation(report, predictions):
    for name, index, key, model in [
        ("budgets_fine_tuned", "Frames", 8, "transformer_8"),
        ("ablations_fine_tuned", "Model", "no_position", "no_position"),
    ]:
        expected = seed_mean(predictions, "mcc", model=model, split="val")
        assert table(report, name, index)["MCC mean"][key] == pytest.approx(expected, abs=1e-4)


def test_ablation_c_is_the_full_model_timed_without_its_maps(report):
    rows = table(report, "ablations_keyframe")
    assert rows["Model"].tolist() == ["all_frames_cbam", "keyframe_plain", *["keyframe_cbam"] * 2]
    assert rows["File to result (ms)"].tolist() == [530, 630, 400, 430]
    assert rows["Accuracy mean"][2] == rows["Accuracy mean"][3]


def test_names_stay_text_in_tables_and_figures(report):
    mistakes = table(report, "mistakes")
    assert {SCRIPT, "'=1+1", "'-2 {{7*7}} \\input{x} "} < set(mistakes["Clip"])
    assert "'@group" in set(mistakes["Group"])
    assert "\\input" not in (report / "tables/mistakes.tex").read_text("utf-8")
    shown = [text for figure in (report / "figures").glob("mistake_*") for text in texts(figure)]
    assert SCRIPT in shown and "=1+1" in shown
    assert OWN_MODEL in texts(report / "figures/comparison.svg")


def test_the_audit_names_every_video_that_was_left_out_or_damaged(report):
    assert table(report, "left_out", "Clip")["Outcome"].to_dict() == {
        **dict.fromkeys(["<i>.avi", "fi1.avi", "no1.avi", "no2.avi"], "left out"),
        "cut.avi": "used in part",
    }
    assert "names 4 videos as left out" in words(report) and "1 video as damaged" in words(report)
    page = words(report, "<main", "</main>")
    assert "It has 120 clips, not 1,000." in page and "<i>.avi" in page
    assert "groups were guessed" in page and "size alone predicts the label" in page


def test_groups_have_scikit_learns_recall_and_come_worst_first(report, predictions):
    rows = table(report, "groups_all").query("Model == 'no_position'")
    tested = rows_of(predictions, model="no_position")
    for row in rows.to_dict("records"):
        own = tested[tested["group"].str.lstrip("0") == row["Group"].lstrip("'0")]
        recalls = recall_score(own["label"], own["score"] >= own["threshold"], average=None)
        assert [1 - row["False-positive rate"], row["Recall"]] == pytest.approx(recalls, abs=1e-4)
    worst = np.maximum(1 - rows["Recall"], rows["False-positive rate"]).round(3)
    assert len(rows) == 10 and worst.is_monotonic_decreasing and worst.nunique() > 2


def test_an_untrimmed_run_leads_with_its_frame_level_figures(tmp_path):
    changes = {"dataset": "shanghaitech", "split.by": "official", "report.mistakes": 0}
    predictions = predictions_of({"mil_transformer": 2.0}, conditions=["clean", "dark"])
    report = build(tmp_path, predictions, changes, fake_windows())
    auc = table(report, "frames", "Split")["ROC-AUC"]["test"]
    assert f"Frame by frame, mil_transformer has a ROC-AUC of {auc:.3f}" in words(report)
    page = words(report, "<main", "</main>")
    assert "no figures on validation" in page and "too few groups have an annotated event" in page
    assert "A leak in the official split" in words(report) and len(table(report, "leaks")) == 10
    assert "Anomaly, not violence." in words(report)
    assert "Seconds" in texts(report / "figures/timeline_4.svg")


def test_guessed_groups_across_an_official_split_are_only_a_possible_leak(tmp_path):
    changes = {"dataset": "shanghaitech", "split.by": "official"}
    params = write_run(tmp_path, predictions_of({"transformer": 2.0}), changes)
    inputs = Inputs.read(params, tmp_path / "data", tmp_path / "metrics")
    inputs.audit["shanghaitech"]["guessed"] = 120
    text = str(answer(inputs))
    assert "A possible leak in the official split" in text and "flatters every" not in text


def test_a_missing_case_is_named(report):
    assert "This run has no false positive." in words(report, "<main", "</main>")


def test_no_file_holds_the_runs_folder_or_a_urls_password(report):
    for file in filter(lambda path: path.is_file(), report.rglob("*")):
        text = file.read_text("utf-8")
        assert report.parent.parent.as_posix() not in text and "token@" not in text


def test_one_model_with_one_seed_and_no_mistake(tmp_path):
    predictions = predictions_of({"gru": 50.0}, seeds=[1], conditions=["clean"])
    (tmp_path / "data/report/figures").mkdir(parents=True)
    (tmp_path / "data/report/figures/mistake_1.svg").write_text("of an earlier run")
    report = build(tmp_path, predictions, {"dataset": "scfd", "bootstrap.min_groups": 10})
    lead, page = words(report), words(report, "<main", "</main>")
    assert "gru is the only model" in lead and "One seed." in lead and "no width" in lead
    assert not re.search("Demo|Unreliable|Unconverged|bootstrap", lead)
    assert "No other dataset was tested" in page and "Not available (n/a): one model" in page
    assert not re.search(r"\b(nan|None|null)\b", page)
    assert not list(report.glob("*/mistake*"))


def test_five_folds_count_each_test_clip_once(tmp_path):
    predictions = predictions_of(
        {"a": 1.0, "motion": 2.0}, [1, 3], folds=5, conditions=["clean", "dark"]
    )
    report = build(
        tmp_path, predictions, {"split.folds": 5, "split.by": "clip", "report.mistakes": 0}
    )
    assert table(report, "confusion", "Model").sum(axis=1).tolist() == [40, 40]
    assert "motion is the only model whose scores are cal" in words(report, "<main", "</main>")
    assert "a little optimistic" in words(report) and "Split by clip." in words(report)
    assert not list(report.glob("*/mistake*"))


def test_undefined_statistics_are_shown_with_their_reasons(tmp_path):
    predictions = predictions_of({"a": 1.0, "b": 2.0}, [1, 3], conditions=["clean", "dark"])
    report = build(tmp_path, predictions.assign(label=0, group="only"))
    lead, page = words(report), words(report, "<main", "</main>")
    assert "Validation could not choose a model" in lead
    assert "no MCC (seed 1: the labels hold one class)" in lead
    assert "no interval: one test group" in lead
    assert "There are no curves" in page and not re.search(r"\b(nan|None|null)\b", page)


def test_the_stage_imports_no_torch():
    code = "import sys, stages.report; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


@pytest.mark.parametrize("width", [1280, 390])
def test_the_page_alone_loads_offline_without_errors_and_fits(browser, report, tmp_path, width):
    url = shutil.copy(report / "index.html", tmp_path / "alone.html").as_uri()
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    problems, requests = [], []
    for event in ("console", "pageerror", "dialog", "requestfailed"):
        page.on(event, lambda problem: problems.append(problem))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url)
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")

    assert page.evaluate("document.documentElement.scrollWidth") <= width
    images = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(images) == len(list((report / "figures").iterdir())) and min(images) > 0
    assert not page.locator("script, [onerror]").count()
    assert set(NAMES[:3]) < set(page.locator("#table-mistakes td").all_text_contents())
    assert [request for request in requests if not request.startswith("data:")] == [url]
    assert not problems
