"""Turning the licence that a user typed into the id that each publishing system takes."""

import re

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

HUB_IDS = re.compile(
    r"cc|cc0-1\.0|cc-by-(2\.0|2\.5|3\.0|4\.0)|cc-by-(sa|nc-nd)-[34]\.0|cc-by-nc(-sa)?-[234]\.0|cc-by-nd-4\.0"
    r"|cdla-sharing-1\.0|cdla-permissive-[12]\.0|c-uda|odc-by|odbl|pddl|etalab-2\.0|openrail"
    r"|mit|isc|apache-2\.0|afl-3\.0|artistic-2\.0|bsd|bsd-[23]-clause|bsl-1\.0|mpl-2\.0|eupl-1\.[12]|epl-[12]\.0"
    r"|gpl|gpl-[23]\.0|agpl-3\.0|lgpl|lgpl-(2\.1|3\.0)|gfdl|unlicense|wtfpl|zlib|other|unknown"
)
OTHER_SPELLINGS = {"cc0": "cc0-1.0", "odbl-1.0": "odbl", "odc-by-1.0": "odc-by", "pddl-1.0": "pddl"}
# The ids that `spdx_licence` can give and that are missing from the licence vocabulary of InvenioRDM, on which Zenodo
# runs. It has the GNU licences only as `-only` and `-or-later`, between which a bare version does not choose.
_UNKNOWN_TO_ZENODO = {"CDLA-Permissive-2.0", "GPL-2.0", "GPL-3.0", "AGPL-3.0", "LGPL-2.1", "LGPL-3.0"}
_SPDX_SPELLINGS = {hub: other for other, hub in OTHER_SPELLINGS.items() if other.endswith("-1.0")}


def hub_licence(text: str) -> dict[str, str]:
    """Return the licence fields of a Hugging Face dataset card: one of the Hub's ids, or `other` with a name."""
    name = "-".join(re.findall(r"[a-z0-9.]+", text.lower()))
    known = re.sub(r"-licen[cs]e\b", "", name)
    known = OTHER_SPELLINGS.get(known, known)
    if HUB_IDS.fullmatch(known):
        return {"license": known}
    if is_link(text):
        return {"license": "other", "license_name": "see-link", "license_link": text}
    return {"license": "other", "license_name": name or "other"}


def spdx_licence(text: str) -> str | None:
    """Return the licence's SPDX id, or None. Only the Hub's licences are recognised, which are those usual for data."""
    known = hub_licence(text)["license"]
    try:
        return canonicalize_license_expression(_SPDX_SPELLINGS.get(known, known))
    except InvalidLicenseExpression:
        return None


def zenodo_licence(text: str) -> str | None:
    """Return Zenodo's id for the licence, or None if Zenodo is not known to have it."""
    spdx = spdx_licence(text)
    return None if spdx is None or spdx in _UNKNOWN_TO_ZENODO else spdx.lower()


def is_link(text: str) -> bool:
    return bool(re.fullmatch(r"https://\S+", text))
