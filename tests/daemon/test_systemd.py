"""The units in systemd/."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from ftran.cli.main import app

UNITS = sorted((Path(__file__).parents[2] / "systemd").iterdir())
SERVICES = [unit.name for unit in UNITS if unit.suffix == ".service"]


@pytest.fixture
def installed(tmp_path):
    """Copies whose program exists on this machine."""
    for unit in UNITS:
        text = unit.read_text().replace("/opt/ftran/bin/ftran", f'"{sys.executable}" -m ftran')
        (tmp_path / unit.name).write_text(text)
    return tmp_path


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True, check=False)


def test_systemd_finds_no_fault_in_any_unit(installed):
    done = analyze("verify", *(installed / unit.name for unit in UNITS))
    assert (done.returncode, [line for line in done.stderr.splitlines() if "ftran" in line]) == (0, [])


@pytest.mark.parametrize("name", SERVICES)
def test_each_service_is_sandboxed_and_runs_a_real_command(installed, name):
    report = analyze("security", "--offline=true", installed / name).stdout
    assert float(re.search(r"Overall exposure level for .*: ([0-9.]+)", report)[1]) < 2.5
    commands = re.findall(r"^Exec\w+=.* -m ftran (.*)", (installed / name).read_text(), re.MULTILINE)
    assert {CliRunner().invoke(app, [*shlex.split(one), "--help"]).exit_code for one in commands} == {0}
