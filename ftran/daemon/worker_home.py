"""A worker's home: only where its database, Python modules and secret files are."""

import os
from pathlib import Path

from ftran.config.home import Home


def worker_home(folder: Path) -> Home:
    is_bare = os.environ.get("FTRAN_DATABASE_URL") and not (folder / "ftran.toml").exists()
    return bare_home(folder) if is_bare else Home.load(folder)


def bare_home(folder: Path) -> Home:
    url = os.environ["FTRAN_DATABASE_URL"]
    return Home(path=folder.resolve(), database_url=url, locations={}, feeds={}, feed_overrides={})
