"""The cheap checks, which every build runs on each block of rows before it stores them."""

from tegva.errors import TegvaError
from tegva.pipeline.checks.evidence import Arrays, check_evidence
from tegva.pipeline.checks.findings import Findings
from tegva.pipeline.checks.labels import check_labels, expected_arrays
from tegva.recipe import Recipe
from tegva.store.parts import Tables


class FailedCheckError(TegvaError):
    """A build's rows failed a check, so it has no manifest."""


def check_block(recipe: Recipe, tables: Tables, arrays: Arrays) -> None:
    """Raise `FailedCheckError` if a block's arrays do not follow from its raw tables.

    `arrays` holds either the evidence arrays of the decisions in `tables`, or all their other arrays.
    """
    findings = Findings()
    if "payload" in arrays:
        check_evidence(findings, tables, arrays, recipe.vocabulary)
    elif expected := expected_arrays(findings, tables, recipe):
        check_labels(findings, tables, expected, arrays)
    if findings.failed:
        lines = "".join(f"\n  {name}: {findings.failures[name][0]}" for name in findings.failed)
        raise FailedCheckError(
            f"The build failed its checks:{lines}\nThis is a fault in tegva. Please report it with plan.json."
        )
