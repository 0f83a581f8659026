"""The options that `export` and `datasheet` share, so that a datasheet can describe what was exported."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from tegva.cli.options import Repeated, TrainWhere, Where

if TYPE_CHECKING:
    from tegva.dataset.reading.reader import Dataset


@dataclass(frozen=True)
class Content:
    """The options that choose which episodes and labels are exported or described.

    Parameters
    ----------
    assignments
        Relabel first, with horizon=SECONDS or costs.NAME=WEIGHT. May be repeated.
    temperature
        Relabel first, multiplying the posterior's log-likelihoods by this.
    shift
        Relabel first, with this added to the log-odds of the link cause.
    attack_share
        Relabel first, for a defender who believes in this share of attacks.
    """

    assignments: Annotated[Repeated, Parameter(name="--set")] = ()
    temperature: float | None = None
    shift: float | None = None
    attack_share: float | None = None
    where: Where = ()
    train_where: TrainWhere = ()

    def open(self, path: str, **options: Any) -> "Dataset":
        """Open the dataset at `path` with this subset and these labels. `options` are those of `tegva.open`."""
        import tegva
        from tegva.dataset.relabelling import relabel_arguments
        from tegva.recipe import parse_overrides

        data = tegva.open(path, where=self.where, train_where=self.train_where or None, **options)
        posterior = {"temperature": self.temperature, "shift": self.shift, "attack_share": self.attack_share}
        labels = relabel_arguments(parse_overrides(self.assignments))
        labels |= {name: value for name, value in posterior.items() if value is not None}
        return data.relabel(**labels) if labels else data


@dataclass(frozen=True)
class Credits:
    """The options by which a dataset's makers name, credit and license it.

    Parameters
    ----------
    title
        The dataset's name.
    authors
        An author, best as "Family, Given". May be repeated.
    license
        The data's licence, such as CC-BY-4.0.
    purpose
        Why the dataset was made.
    funding
        Who funded it.
    contact
        Whom to ask about it.
    url
        The address of the dataset's page.
    data_version
        The version of this release of the data. In an export, 1.0.0 by default.
    published
        The day of publication as YEAR-MM-DD. In an export, today by default.
    """

    title: str | None = None
    authors: Annotated[Repeated, Parameter(name="--author")] = ()
    license: Annotated[str | None, Parameter(alias="--licence")] = None
    purpose: str | None = None
    funding: str | None = None
    contact: str | None = None
    url: str | None = None
    data_version: str | None = None
    published: str | None = None

    def remind(self, *also_needed: str) -> None:
        """Tell the user which options a publication still needs: an author, a licence and those in `also_needed`."""
        needed = {"author": self.authors, **{name: getattr(self, name) for name in ("license", *also_needed)}}
        if missing := ", ".join(f"--{name}" for name, given in needed.items() if not given):
            print(f"Before publishing, write it again with --overwrite and {missing}.", file=sys.stderr)


ContentOptions = Annotated[Content, Parameter(name="*", group="Episodes and labels")]
CreditOptions = Annotated[Credits, Parameter(name="*", group="Title and credit")]
AS_BUILT, UNSTATED = Content(), Credits()
