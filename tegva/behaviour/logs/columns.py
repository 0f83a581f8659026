"""The options that name the columns of a log. The command line takes its options and their help from here."""

from dataclasses import dataclass, fields


@dataclass(frozen=True)
class Columns:
    """The columns of a log, by what they hold.

    Parameters
    ----------
    action
        The action's columns, separated by commas: the operation, then its arguments. By default `action`.
    episode
        The column that tells episodes apart. By default `episode`, or else the log is one sequence.
    time
        The column of numbers, dates or times of day that orders the steps, or several columns separated by commas,
        as in date,time. By default the steps keep the file's order.
    context
        Columns that are known before each action, separated by commas.
    categories
        The context columns whose numbers are names, such as codes, and not quantities.
    regime
        A column with the true regime, where it is known.
    split
        A column that says train, val or test. By default the episodes are split at random.
    """

    action: str | None = None
    episode: str | None = None
    time: str | None = None
    context: str | None = None
    regime: str | None = None
    split: str | None = None
    categories: str | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            if isinstance(names := getattr(self, field.name), list | tuple):  # from Python, in place of commas
                object.__setattr__(self, field.name, ",".join(names) or None)
