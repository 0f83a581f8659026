"""Makes tests/fixtures/format-N.zip, a tiny build with an episode in each split.

It stands for the builds that users hold, so it is made once for each format and never again after a release.
"""

import tempfile
import zipfile
from pathlib import Path

import tegva
from tegva.store.sealed import FORMAT

FIXTURE = Path(__file__).parents[2] / "tests" / "fixtures" / f"format-{FORMAT}.zip"
SMALL = {"episodes": 3, "replicates": 2, "horizon": 5400, "decisions.per_episode": 2}
PRECISE = {"labels.precision": 1.5, "labels.most_replicates": 8}


def main() -> None:
    FIXTURE.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(FIXTURE, "w") as archive:
        tegva.build(folder, "stress", overrides=SMALL | PRECISE, workers=1)
        for path in sorted(filter(Path.is_file, Path(folder).rglob("*"))):
            undated = zipfile.ZipInfo(path.relative_to(folder).as_posix())
            archive.writestr(undated, path.read_bytes(), zipfile.ZIP_DEFLATED)
    print(f"{FIXTURE}: {FIXTURE.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
