"""ftran as users get it: built, installed in a fresh environment, and run away from the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parent.parent
LOCK = CHECKOUT / "requirements.lock"


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if not re.match("FTRAN_|PYTHON", name)}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build(source, target, folder):
    run(sys.executable, "-m", "hatchling", "build", "--target", target, "--directory", folder, cwd=source)
    (built,) = folder.iterdir()
    return built


def files_in(folder):
    return [path for path in folder.rglob("[!.]*") if path.is_file() and "__pycache__" not in path.parts]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build(CHECKOUT, "wheel", tmp_path_factory.mktemp("wheel"))


@pytest.fixture
def wheel_from_sdist(tmp_path):
    with tarfile.open(build(CHECKOUT, "sdist", tmp_path / "sdist")) as sdist:
        sdist.extraction_filter = getattr(tarfile, "data_filter", None)
        sdist.extractall(tmp_path / "source")
    (source,) = (tmp_path / "source").iterdir()
    return build(source, "wheel", tmp_path / "wheel")


@pytest.mark.parametrize("built", ["wheel", "wheel_from_sdist"])
def test_the_wheel_carries_every_file_of_the_package_and_what_it_ships(built, request):
    places = {"ftran": "ftran", "sql": "ftran/shipped/sql"}
    places["config/request_types"] = "ftran/shipped/request_types"
    expected = {
        f"{place}/{file.relative_to(CHECKOUT / folder)}"
        for folder, place in places.items()
        for file in files_in(CHECKOUT / folder)
    }
    with zipfile.ZipFile(request.getfixturevalue(built)) as archive:
        names = set(archive.namelist())
    assert any(name.startswith("ftran/shipped/sql/0001_") for name in names)
    assert expected - names == set()


def test_the_installed_wheel_runs_init_and_the_demo_outside_the_checkout(wheel, tmp_path):
    uv = shutil.which("uv", path=f"{CHECKOUT / '.tools/bin'}:{os.environ['PATH']}")
    assert uv, "uv is missing: run scripts/setup"
    venv, home = tmp_path / "venv", tmp_path / "home"
    run(uv, "venv", "--python", sys.executable, venv, cwd=CHECKOUT)
    # As constraints, the lock adds nothing that the wheel forgot to ask for.
    run(uv, "pip", "install", "--python", venv / "bin/python", "--constraint", LOCK, wheel, cwd=CHECKOUT)
    home.mkdir()

    assert "`ID_REUSED`" in run(venv / "bin/ftran", "help", "record_id", cwd=home)
    run(venv / "bin/ftran", "init", cwd=home)
    assert (home / "ftran.toml").is_file()
    shown = run(venv / "bin/ftran", "demo", cwd=tmp_path)
    assert "ACK,1,PAY_0412.csv.gpg,COMPLETE" in shown and "END,10000,9995" in shown


def test_the_lock_names_no_registry():
    assert not re.search(r"://|--(extra-)?index|--find-links", LOCK.read_text())
