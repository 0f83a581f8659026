"""Rewrite the datasheets of the full-size sets under datasheet/.

    python scripts/upkeep/write_datasheets.py FOLDER [SET ...] [--kernel PATH]

The sets are built as FOLDER/natural, FOLDER/stress and so on, unless they are there already.
"""

import argparse
import sys
from pathlib import Path

import tegva

DATASHEETS = Path(__file__).resolve().parents[2] / "datasheet"
AIM = (
    "To study when a defender should gather evidence and when it should act, with the outcome of every candidate "
    "action known from the same state. "
)
PURPOSES = {
    "natural": AIM + "This is the paper's headline distribution of incidents, regenerated.",
    "stress": AIM + "This set regenerates the paper's oversampling of incidents in which that choice decides a trip.",
    "attack": AIM + "This set adds an attacker who imitates each fault, forges evidence and comes back after a repair.",
    "operations": AIM + "This set has decisions from whole episodes, healthy ones too, for learning a policy.",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "sets", nargs="*", default=list(PURPOSES), help=f"some of {', '.join(PURPOSES)}; by default all"
    )
    parser.add_argument("--kernel", help="also audit labels on the kernel, whose path `tegva kernel fetch` prints")
    options = parser.parse_args()
    for name in options.sets:
        tegva.build(options.folder / name, name)
        written = tegva.datasheet(
            options.folder / name,
            DATASHEETS / name,
            authors=["The tegva contributors"],
            license="The data are not distributed: whoever builds them chooses their licence. tegva's own is MIT.",
            purpose=PURPOSES[name],
            contact="The maintainers of the tegva repository.",
            kernel=options.kernel,
            overwrite=True,
            progress=True,
        )
        print(written.markdown)
        if not written.checks.ok:
            sys.exit(f"The {name} set failed its checks.")


if __name__ == "__main__":
    main()
