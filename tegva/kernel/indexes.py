"""The package indexes that the user has told pip and uv about. unearth reads none of those settings itself."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any, TypeAlias

from tegva.errors import InputError

Settings: TypeAlias = dict[str, Any]  # under the names of pip's options

# pip merges its own files and variables. It changes the process that imports it, so it gets one of its own.
PIP_PROGRAM = """
import json
from pip._internal.commands import create_command
print(json.dumps(vars(create_command("download").parse_args([])[0]), default=str))
"""
UV_NAMES = {
    "index_urls": ("default-index", "index-url", "index", "extra-index-url"),
    "find_links": ("find-links",),
    "trusted_hosts": ("insecure-host",),
}


def index_settings() -> Settings:
    """pip's options, with uv's added. uv's come first, since pip names its default index even if nobody chose it."""
    run = subprocess.run([sys.executable, "-P", "-c", PIP_PROGRAM], capture_output=True, text=True, errors="replace")
    if run.returncode:
        raise InputError(f"pip cannot read its settings: {(run.stdout + run.stderr).strip().splitlines()[-1]}")
    settings = json.loads(run.stdout)
    settings["index_urls"] = [settings["index_url"], *settings["extra_index_urls"]]
    config = _uv_config()
    for option, names in UV_NAMES.items():
        settings[option] = [value for name in names for value in _uv_values(config, name)] + settings[option]
    return settings | ({"index_urls": []} if settings["no_index"] else {})


def _uv_config() -> dict[str, Any]:
    user_folder = os.environ.get("XDG_CONFIG_HOME") or os.environ.get("APPDATA") or Path.home() / ".config"
    files = (os.environ.get("UV_CONFIG_FILE"), "uv.toml", Path(user_folder, "uv", "uv.toml"), "/etc/uv/uv.toml")
    file = next((Path(file) for file in files if file and Path(file).is_file()), None)
    config = tomllib.loads(file.read_text(encoding="utf-8-sig")) if file else {}
    return config | config.get("pip", {})


def _uv_values(config: dict[str, Any], name: str) -> list[str]:
    words = os.environ.get(f"UV_{name.upper().replace('-', '_')}", "").replace(",", " ").split()
    value = config.get(name, [])
    entries = [*words, *([value] if isinstance(value, str) else value)]
    return [re.sub(r"^[^/=]*=", "", entry) if isinstance(entry, str) else entry["url"] for entry in entries]  # NAME=URL
