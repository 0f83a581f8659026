"""A user's licence text, as the Hugging Face Hub takes it: one of its lower-case ids, or `other` with a name."""

import re

HUB_IDS = re.compile(
    r"cc|cc0-1\.0|cc-by-(2\.0|2\.5|3\.0|4\.0)|cc-by-(sa|nc-nd)-[34]\.0|cc-by-nc(-sa)?-[234]\.0|cc-by-nd-4\.0"
    r"|cdla-sharing-1\.0|cdla-permissive-[12]\.0|c-uda|odc-by|odbl|pddl|etalab-2\.0|openrail"
    r"|mit|isc|apache-2\.0|afl-3\.0|artistic-2\.0|bsd|bsd-[23]-clause|bsl-1\.0|mpl-2\.0|eupl-1\.[12]|epl-[12]\.0"
    r"|gpl|gpl-[23]\.0|agpl-3\.0|lgpl|lgpl-(2\.1|3\.0)|gfdl|unlicense|wtfpl|zlib|other|unknown"
)
OTHER_SPELLINGS = {"cc0": "cc0-1.0", "odbl-1.0": "odbl", "odc-by-1.0": "odc-by", "pddl-1.0": "pddl"}


def hub_licence(text: str) -> dict[str, str]:
    name = "-".join(re.findall(r"[a-z0-9.]+", text.lower()))
    known = re.sub(r"-licen[cs]e\b", "", name)
    known = OTHER_SPELLINGS.get(known, known)
    if HUB_IDS.fullmatch(known):
        return {"license": known}
    if re.fullmatch(r"https://\S+", text):
        return {"license": "other", "license_name": "see-link", "license_link": text}
    return {"license": "other", "license_name": name or "other"}
