"""The queue's schema is fixed text, so nothing but these tests ties it to the installed Procrastinate."""

import re
import subprocess
import tomllib
from importlib.metadata import version
from pathlib import Path

from procrastinate.schema import SchemaManager

from ftran.store.embedded import find_programs
from ftran.store.migrations import migrate

PYPROJECT = Path(__file__).parents[2] / "pyproject.toml"
OUR_CHANGES = r"\n    (SET search_path TO 'ftran'|NO MAXVALUE|MAXVALUE 2147483647|CYCLE)"


def dump(url, *prefixes):
    """The definition of each object in the schema ftran whose name starts so."""
    command = [find_programs(None) / "pg_dump", "--schema-only", "--schema=ftran", "--no-owner", url]
    text = re.sub(r"(?m)^SET default_.*", "", subprocess.check_output(command, text=True))
    entries = re.split(r"--\n-- (?=Name: |PostgreSQL)", text)
    return sorted(
        entry.strip() for entry in entries if re.match(rf"Name: (idx_)?({'|'.join(prefixes)})", entry)
    )


def test_the_migrations_make_the_schema_of_the_installed_procrastinate(site):
    def queue():
        return [re.sub(OUR_CHANGES, "", entry) for entry in dump(site.url, "procrastinate_")]

    migrate(site.db)
    ours = queue()
    site.sql("DROP SCHEMA ftran CASCADE; CREATE SCHEMA ftran; SET search_path = ftran")
    site.db.execute(SchemaManager.get_schema())
    assert ours == queue() != []


def test_the_pin_allows_only_the_version_that_the_migrations_are_for(site):
    migrate(site.db)
    ((made_for,),) = site.sql("TABLE ftran.queue_version")
    major, minor, _ = made_for.split(".")
    pins = tomllib.loads(PYPROJECT.read_text())["project"]["dependencies"]
    assert f"procrastinate>={major}.{minor},<{major}.{int(minor) + 1}" in pins
    assert version("procrastinate") == made_for
