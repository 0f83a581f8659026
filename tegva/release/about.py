"""The title, authors, licence and other statements of a dataset's makers, which exports and datasheets both take."""

import re
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from tegva.errors import InputError


class About(NamedTuple):
    """The makers' statements as plain text. A field is None where nothing was stated."""

    title: str | None
    authors: tuple[str, ...]
    license: str | None
    purpose: str | None
    funding: str | None
    contact: str | None
    url: str | None
    data_version: str | None
    published: str | None  # YEAR-MM-DD

    @classmethod
    def checked(cls, authors: Sequence[str], published: date | str | None, **texts: str | None) -> "About":
        """Return the statements without stray spaces. Refuse a version, URL or date that Croissant would reject."""
        stated = {name: (text or "").strip() or None for name, text in texts.items()}
        version, url = stated["data_version"], stated["url"]
        if version and not re.fullmatch(r"\d+\.\d+\.\d+([-+][0-9A-Za-z.+-]+)?", version):
            raise InputError(f"The data's version has three numbers, such as 1.0.0, not {version!r}.")
        if url and not re.fullmatch(r"https?://\S+", url):
            raise InputError(f"The URL is the address of the dataset's page, starting with https://, not {url!r}.")
        try:
            day = date.fromisoformat(published) if published and isinstance(published, str) else published
        except ValueError:
            raise InputError(
                f"Give the day of publication as YEAR-MM-DD, such as 2027-01-31, not {published!r}."
            ) from None
        names = (name.strip() for name in ((authors,) if isinstance(authors, str) else authors))
        return cls(authors=tuple(filter(None, names)), published=f"{day:%Y-%m-%d}" if day else None, **stated)

    @property
    def answers(self) -> dict[str, str]:
        """The statements for which most metadata formats have no field, by the headings to show them under."""
        texts = {"Purpose": self.purpose, "Funding": self.funding, "Contact": self.contact, "Licence": self.license}
        return {heading: text for heading, text in texts.items() if text}
