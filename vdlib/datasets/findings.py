"""The audit's report in sentences, for the terminal, the page and the commands' tables."""

from collections.abc import Iterator, Mapping
from typing import Any

Findings = Mapping[str, Any]  # of one dataset


def left_out(findings: Findings) -> Iterator[tuple[str, str]]:
    """Each clip that the audit removed, and why."""
    for clips in findings["conflicts"]:
        for clip in clips:
            others = ", ".join(other for other in clips if other != clip)
            yield clip, f"the same footage is under both labels ({others})"
    for pair in findings["overlap"]:
        yield pair["clip"], f"it overlaps {pair['of']} of the training dataset"


def describe_grouping(findings: Findings) -> dict[str, Any]:
    """The `grouping` object of the metrics files and of `vd compare --json`."""
    # Audit files without `guessed_from` guessed from fixed cameras only.
    evidence = findings.get("guessed_from", ["fixed cameras"] if findings["guessed"] else [])
    return {
        "guessed": findings["guessed"] > 0,
        "guessed_clips": findings["guessed"],
        "guessed_from": evidence,
    }


def explain_guessed_groups(name: str, findings: Findings) -> str:
    evidence = ", ".join(["shared footage", *describe_grouping(findings)["guessed_from"]])
    return (
        f"{findings['guessed']:,} of the {findings['clips']:,} clips of {name} name no source, so "
        f"their groups were guessed (from {evidence}). A source that was missed can be on both "
        "sides of a split, which inflates the figures and narrows their intervals."
    )


def cautions(name: str, findings: Findings) -> Iterator[tuple[str, str]]:
    """What a reader of the dataset's figures has to know: a few words, then the explanation."""
    if findings["guessed"]:
        yield "Guessed groups.", explain_guessed_groups(name, findings)
    for shortcut in findings["shortcuts"]:
        if shortcut["predicts"]:
            yield (
                "A shortcut.",
                f"In {name}, {shortcut['feature']} alone predicts the label, with a balanced "
                f"accuracy of {shortcut['balanced_accuracy']:.0%}, so a model can score well "
                f"without seeing violence. {shortcut['rule']}",
            )


def summary(name: str, findings: Findings) -> Iterator[str]:
    yield f"Audit of {name}: {findings['clips']:,} clips in {findings['groups']:,} groups"
    for copy in findings["copies"]:
        yield f"{copy['kind'].capitalize()}, so in one group: {', '.join(copy['clips'])}"
    yield from (f"Left out: {clip}: {why}" for clip, why in left_out(findings))
    yield from (text for _, text in cautions(name, findings))
