"""The package indexes that the user has told pip and uv about. unearth reads none of those settings itself."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path
from typing import TypeAlias

Settings: TypeAlias = dict[str, list[str]]  # under pip's names for them

UV_VARIABLES = {
    "UV_INDEX_URL": "index-url",
    "UV_DEFAULT_INDEX": "index-url",
    "UV_EXTRA_INDEX_URL": "extra-index-url",
    "UV_INDEX": "extra-index-url",
    "UV_FIND_LINKS": "find-links",
    "UV_INSECURE_HOST": "trusted-host",
}
PIP_SECTIONS = ("global", "install", "download", ":env:")  # later ones win


def index_settings() -> Settings:
    """pip's settings and uv's together. A setting that neither has is an empty list."""
    settings: Settings = defaultdict(list)
    for tool in (_pip_settings(), _uv_settings()):
        for name, values in tool.items():
            settings[name] += values
    return settings


def _pip_settings() -> Settings:
    listed = _pip_config()
    for variable, value in os.environ.items():  # these count even where pip is not installed
        if variable.startswith("PIP_"):
            listed[f":env:.{variable[4:].lower().replace('_', '-')}"] = value
    return {
        key.removeprefix(f"{section}."): [value] if key.endswith("cert") else value.split()
        for section in PIP_SECTIONS
        for key, value in listed.items()
        if key.startswith(f"{section}.") and value
    }


def _pip_config() -> dict[str, str]:
    pip = [sys.executable, "-m", "pip"] if find_spec("pip") else [shutil.which("pip") or ""]
    if not pip[0]:
        return {}
    listing = subprocess.run([*pip, "config", "list"], capture_output=True, text=True).stdout
    pairs = (line.partition("=") for line in listing.splitlines())
    return {key: ast.literal_eval(value) for key, _, value in pairs if value.startswith(("'", '"'))}


def _uv_settings() -> Settings:
    settings = _uv_config()
    for variable, name in UV_VARIABLES.items():
        if words := os.environ.get(variable, "").replace(",", " ").split():
            settings[name] = [_without_name(word) for word in words]
    return settings


def _without_name(index: str) -> str:
    """uv lets an index be written as NAME=URL."""
    name, equals, url = index.partition("=")
    return url if equals and "/" not in name else index


def _uv_config() -> Settings:
    user_folder = os.environ.get("XDG_CONFIG_HOME") or os.environ.get("APPDATA") or Path.home() / ".config"
    files = (os.environ.get("UV_CONFIG_FILE"), "uv.toml", Path(user_folder, "uv", "uv.toml"), "/etc/uv/uv.toml")
    file = next((Path(file) for file in files if file and Path(file).is_file()), None)
    config = tomllib.loads(file.read_text(encoding="utf-8")) if file else {}
    settings: Settings = defaultdict(list)
    for table in (config, config.get("pip", {})):
        for name in ("index-url", "extra-index-url", "find-links"):
            value = table.get(name, [])
            settings[name] += [value] if isinstance(value, str) else value
    for index in config.get("index", []):
        settings["index-url" if index.get("default") else "extra-index-url"].append(index["url"])
    return settings
