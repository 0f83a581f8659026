"""The variables of the datasheet's template, computed from a build."""

import shlex
from collections import Counter
from typing import Any

from tegva import __version__, vocabulary
from tegva.dataset import columns, fields, split_rule
from tegva.dataset.reading.reader import Dataset
from tegva.dataset.reading.sources import BuildSource
from tegva.dataset.reading.subsets import selection_text
from tegva.recipe import Recipe, differences, load_recipe, recipe_text
from tegva.release.credit import CREDIT
from tegva.statistics.agreement import GROUPS
from tegva.statistics.agreement_report import verdicts
from tegva.statistics.all_figures import figures_of
from tegva.statistics.formatting import with_interval
from tegva.statistics.headlines import HEADLINES, headlines
from tegva.statistics.pool import Pool
from tegva.statistics.reductions import mean
from tegva.store.manifest import Manifest
from tegva.store.versions import outdated_rules, rebuild_options

ROLE_ORDER = ("input", "label", "hidden", "record")


def measured(data: Dataset, build: BuildSource, pool: Pool) -> dict[str, Any]:
    """Return every variable of the template but `about` and `checks`. `pool` holds the train and val splits."""
    figures, recipe = figures_of(data, pool), build.recipe.without_folders()
    return {
        "figures": figures,
        "headlines": {
            HEADLINES[key].label: with_interval(estimate, HEADLINES[key].is_share)
            for key, estimate in headlines(pool).items()
        },
        "decisions_in_first_hour": mean(pool.decisions["since_onset"] <= 3600),
        "published": verdicts(data, figures),
        "attack_differences": differences(load_recipe("attack"), recipe),
        "operations_differences": differences(load_recipe("operations"), recipe),
        "modes_differences": differences(load_recipe("modes"), recipe),
        "groups": GROUPS,
        "notices": data.notices,
        "outdated_rules": outdated_rules(build.manifest.plan),
        "credit": CREDIT,
        "recipe": recipe,
        "recipe_text": recipe_text(recipe),
        "command": rebuild_command(
            build.built_recipe.without_folders(), on_kernel=bool(build.manifest.plan.kernel_sha256)
        ),
        "departures": _departures(data, build),
        "manifest": build.manifest,
        "plan": build.manifest.plan,
        "megabytes": _megabytes(build.manifest),
        "version": __version__,
        "split_rule": split_rule.RULE,
        "slots": fields.SLOTS,
        "arrays": sorted(fields.arrays_of(data.vocabulary).items(), key=lambda entry: ROLE_ORDER.index(entry[1].role)),
        "tables": columns.columns_of(data.vocabulary),
        "v": vocabulary,
        "vocabulary": data.vocabulary,
    }


def _departures(data: Dataset, build: BuildSource) -> list[str]:
    """Return sentences that say how the described dataset differs from the stored build."""
    provenance, built = data.provenance, _labelling(BuildSource(build.storage, build.manifest))
    changes = ", ".join(f"{key} = {value:g}" for key, value in _labelling(build).items() if value != built.get(key))
    sentences = []
    if "where" in provenance:
        sentences.append(f"It has only these episodes: {selection_text(provenance['where'])}.")
    if changes:
        sentences.append(f"It is relabelled with {changes}.")
    return sentences


def _labelling(source: BuildSource) -> dict[str, float]:
    costs = {f"costs.{name}": weight for name, weight in source.recipe.costs.model_dump().items()}
    posterior = {"temperature": source.temperature, "shift": source.shift}
    return {**costs, "horizon": source.recipe.horizon, **posterior}


def rebuild_command(recipe: Recipe, on_kernel: bool) -> str:
    """Return the shell command that builds this recipe, with OUT and KERNEL standing for the reader's paths."""
    kernel = ["--kernel", "KERNEL"] if on_kernel else []
    return shlex.join(["tegva", "build", "OUT", *rebuild_options(recipe), *kernel])


def _megabytes(manifest: Manifest) -> dict[str, float]:
    sizes: Counter[str] = Counter()
    for name, record in manifest.files.items():
        sizes[name.partition("/")[0]] += record.size
    return {folder: size / 1e6 for folder, size in sizes.items()}
