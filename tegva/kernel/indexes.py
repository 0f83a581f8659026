"""Reads which package indexes pip and uv are set to use. unearth, which downloads the kernel, reads no settings."""

import ast
import os
import re
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tegva.errors import InputError

PIP_SECTIONS = ("global", "download", ":env:")  # those that `pip download` reads. A later one overrides an earlier
PIP_TRUE = ("1", "y", "yes", "t", "true", "on")


@dataclass(frozen=True)
class IndexSettings:
    """Where to look for a package, and how to connect."""

    find_links: list[str]  # folders or pages that list archives
    index_urls: list[str]  # in the order to try them
    uses_default_index: bool  # pip names no main index, so the public one is tried last
    trusted_hosts: list[str]
    cert: str | None  # a file of certificates to trust
    proxy: str | None


def index_settings() -> IndexSettings:
    """Return the settings of uv and pip together. uv's indexes come first."""
    pip, uv = _pip_config(), _uv_config()
    no_index = pip.get("no-index", "").lower() in PIP_TRUE
    index_urls = [
        *_uv_values(uv, "default-index", "index-url", "index", "extra-index-url"),
        *pip.get("index-url", "").split(),
        *pip.get("extra-index-url", "").split(),
    ]
    return IndexSettings(
        find_links=[*_uv_values(uv, "find-links"), *pip.get("find-links", "").split()],
        index_urls=[] if no_index else index_urls,
        uses_default_index=not no_index and "index-url" not in pip,
        trusted_hosts=[*_uv_values(uv, "insecure-host"), *pip.get("trusted-host", "").split()],
        cert=pip.get("cert"),
        proxy=pip.get("proxy"),
    )


def _pip_config() -> dict[str, str]:
    """Return pip's options by name, as `pip config list` reports them from its files and environment variables."""
    variables = os.environ | {"PIP_QUIET": "0", "PYTHONIOENCODING": "utf-8"}  # a quiet pip would list nothing
    command = [sys.executable, "-P", "-m", "pip", "config", "list"]
    run = subprocess.run(command, env=variables, capture_output=True, encoding="utf-8", errors="replace")
    if run.returncode:
        output = (run.stdout + run.stderr).strip()
        raise InputError(f"`pip config list` failed, so the package indexes are unknown. Mend this first:\n{output}")
    options = {}
    for section in PIP_SECTIONS:
        for name, quoted in re.findall(rf"^{section}\.([\w-]+)=(.+)$", run.stdout, re.MULTILINE):
            if value := ast.literal_eval(quoted):  # pip ignores an empty value too
                options[name] = value
    return options


def _uv_config() -> dict[str, Any]:
    """Return the content of the first of uv's configuration files that exists."""
    user_folder = os.environ.get("XDG_CONFIG_HOME") or os.environ.get("APPDATA") or Path.home() / ".config"
    files = (os.environ.get("UV_CONFIG_FILE"), "uv.toml", Path(user_folder, "uv", "uv.toml"), "/etc/uv/uv.toml")
    file = next((Path(file) for file in files if file and Path(file).is_file()), None)
    config = tomllib.loads(file.read_text(encoding="utf-8-sig")) if file else {}
    return config | config.get("pip", {})


def _uv_values(config: dict[str, Any], *names: str) -> list[str]:
    """Return the values of some of uv's options, each from its environment variable and then from the file."""
    entries = []
    for name in names:
        entries += os.environ.get(f"UV_{name.upper().replace('-', '_')}", "").replace(",", " ").split()
        value = config.get(name, [])
        entries += [value] if isinstance(value, str) else value
    # An entry is URL, NAME=URL, or a table with a `url`.
    return [re.sub(r"^[^/=]*=", "", entry) if isinstance(entry, str) else entry["url"] for entry in entries]
