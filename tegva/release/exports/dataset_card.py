"""The README.md of the Parquet export: a dataset card, whose header shows Hugging Face `datasets` the tables."""

import json
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import yaml

from tegva.dataset.columns import Column
from tegva.dataset.reading.parquet_folder import table_file
from tegva.dataset.split_rule import RULE, SPLITS
from tegva.release.credit import CREDIT, SUMMARY
from tegva.release.exports.contents import Release
from tegva.release.exports.licences import hub_licence
from tegva.release.exports.parquet_contents import DESCRIPTIONS, release_columns
from tegva.store.result_tables import markdown_text

_USE = """\
## Use

```python
from datasets import load_dataset

candidates = load_dataset("PATH/TO/THIS/FOLDER", "candidates", split="train")
```

Tables join on `seed` and `step`. A model may read only the columns whose role is **input**. A **label** is an outcome,
a **hidden** column is for scoring only, and a **record** is bookkeeping or tells what the behaviour policy did.
{test_split}

`vocabulary.json` names the columns of `payload` (`vocab.payload_layout`) and of `cand_features`
(`vocab.action_columns`), and holds the scaler and the recipe. `croissant.json` has each file's checksum."""
_WITHHELD = "The test split's labels are withheld: its label columns are null, and it has no rollouts."


def dataset_card(release: Release, folder: Path) -> str:
    """Return the card that describes the Parquet files in `folder`."""
    rows = {
        table: {split: pq.read_metadata(folder / table_file(table, split)).num_rows for split in SPLITS}
        for table in DESCRIPTIONS
    }
    sizes = [
        [f"`{table}`", *(f"{n:,}" for n in counts.values()), DESCRIPTIONS[table]] for table, counts in rows.items()
    ]
    columns = release_columns(release.data.vocabulary)
    sections = [
        f"---\n{yaml.safe_dump(_header(release, rows), sort_keys=False)}---",
        f"# {markdown_text(release.title)}\n\n{SUMMARY}\n\n{CREDIT}",
        *(f"> {markdown_text(fault)}" for fault in release.known_faults),
        *(f"{heading}: {markdown_text(text)}" for heading, text in release.about.answers.items()),
        _markdown_table(["Table", *SPLITS, "Content"], sizes),
        f"An episode's split follows from its seed: `{RULE}`.",
        _USE.format(test_split=_WITHHELD if release.withholds_test_labels else "The test split comes with its labels."),
        f"## Provenance\n\n{_provenance(release)}",
        "## Columns",
        *(f"### {table}\n\n{_columns(columns[table])}" for table in DESCRIPTIONS),
    ]
    return "\n\n".join(sections)


def _header(release: Release, rows: dict[str, dict[str, int]]) -> dict[str, Any]:
    # `datasets` refuses a split without rows.
    configs = [
        {"config_name": table, "data_files": files, **({"default": True} if table == "candidates" else {})}
        for table, counts in rows.items()
        if (files := [{"split": split, "path": table_file(table, split)} for split, n in counts.items() if n])
    ]
    licence = hub_licence(release.about.license) if release.about.license else {}
    return {"pretty_name": release.title, **licence, "tags": ["tabular", "synthetic"], "configs": configs}


def _provenance(release: Release) -> str:
    """Return the provenance as an indented code block, in which Markdown interprets none of the user's text."""
    shown = {key: value for key, value in release.provenance.items() if key not in ("recipe", "credit", "notices")}
    return "\n".join(f"    {key}: {json.dumps(value, ensure_ascii=False)}" for key, value in shown.items())


def _columns(columns: dict[str, Column]) -> str:
    rows = [[f"`{name}`", *column] for name, column in columns.items()]
    return _markdown_table(["Column", "Role", "Unit", "Meaning"], rows)


def _markdown_table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
