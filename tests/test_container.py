"""The Dockerfile's steps, as far as they go without a container engine."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from benchmarks.delay import delaying
from ftran.demo.sender import new_keyring
from ftran.store.embedded import SOCKET
from tests.daemon.running import feed
from tests.run.payments import GOOD, bank, paid
from tests.test_install import CHECKOUT, run

__all__ = ["bank"]

DOCKERFILE = (CHECKOUT / "Dockerfile").read_text().replace("\\\n", "")
UID = 54321

# All but the volume becomes read-only. gpg's agent ends with the namespace, as in a container.
CONFINED = f"""set -e
mount --bind "$TMPDIR" "$TMPDIR"
for place in / /tmp /var/tmp "$FTRAN_HOME"; do
  mount -o remount,bind,ro "$(findmnt -no TARGET -T "$place" | tail -1)"
done
test ! -w "$FTRAN_HOME" -a ! -w /tmp -a -z "$(getent passwd {UID})"
exec unshare --map-user={UID} --map-group={UID} "$@"
"""
NAMESPACES = ["unshare", "--map-root-user", "--mount", "--pid", "--kill-child"]


@pytest.fixture
def image():
    """Under a path as short as the real one, since gpg's socket needs that."""
    with tempfile.TemporaryDirectory(dir="/tmp") as root:
        yield build(Path(root))


def build(root):
    """Its COPY, install and ENV lines, with its folders under `root`. Returns the image's environment."""
    text = re.sub(r"(?<=[ =])/(opt|var/lib|etc)/ftran", lambda found: f"{root}{found[0]}", DOCKERFILE)
    source = root / "source"
    source.mkdir(parents=True)
    admitted = re.findall(r"(?m)^!(.*)", (CHECKOUT / ".dockerignore").read_text())
    copied = [name for line in re.findall(r"(?m)^COPY ([^-].*) \S+$", text) for name in line.split()]
    run(
        "cp",
        "-a",
        "--parents",
        *(one for one in admitted if one.split("/")[0] in copied),
        source,
        cwd=CHECKOUT,
    )
    tools = f"{CHECKOUT / '.tools/bin'}:{Path(sys.executable).parent}"
    for command in re.findall(r"(?m)^RUN ((?:uv|install) .*)", text):
        run("sh", "-c", f'PATH="{tools}:$PATH"; {command}', cwd=source)
    shutil.rmtree(source)
    *_, variables = re.findall(r"(?m)^ENV (.*)", text)
    return dict(pair.split("=") for pair in variables.replace("$PATH", os.environ["PATH"]).split())


@contextmanager
def over_tcp(url):
    """Another uid may not enter the folder of the cluster's socket."""

    def connect():
        far = socket.socket(socket.AF_UNIX)
        far.connect(f"{conninfo_to_dict(url)['host']}/{SOCKET}")
        return far

    with socket.create_server(("127.0.0.1", 0)) as near, delaying(near, connect, 0):
        yield make_conninfo(url, host="127.0.0.1", port=near.getsockname()[1])


def confined(home):
    """Where no namespace may be made, the home is at least read-only."""
    if subprocess.run([*NAMESPACES, "true"], capture_output=True).returncode == 0:
        return [*NAMESPACES, "sh", "-c", CONFINED, "sh"]
    run("chmod", "-R", "a-w", home, cwd=home)
    return []


def test_the_image_takes_an_encrypted_file_over_sftp_as_an_unknown_uid_with_a_read_only_home(
    image, bank, sshd, tmp_path
):
    environment = image | {"FTRAN_HOME": str(bank.home), "HOME": "/"}
    (server := tmp_path / "server/in").mkdir(parents=True)
    with new_keyring(bank.home / "keys/gnupg", passphrase="open sesame") as keyring:
        (server / "p.csv.gpg").write_bytes(keyring.encrypt(GOOD.encode()))
    location = sshd.location_toml(server.parent).replace("key_file =", 'key_env = "KEY" #')
    bank.configure("encryption = true\npassphrase_env = 'PASSPHRASE'", location + feed())
    environment |= {"KEY": sshd.key_file.read_text(), "PASSPHRASE": "open sesame"}
    before = sorted(bank.home.rglob("*"))
    with over_tcp(bank.url) as url:
        done = subprocess.run(
            [*confined(bank.home), "ftran", "run", "--feed", "acme"],
            env=environment | {"FTRAN_DATABASE_URL": url},
            capture_output=True,
            text=True,
            timeout=120,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    assert paid(bank) == ["a", "b"] and (server.parent / "archive/1/p.csv.gpg").is_file()
    assert sorted(bank.home.rglob("*")) == before
    assert Path(environment["FTRAN_VAR"]).stat().st_mode & 0o777 == 0o700
    assert "://" not in DOCKERFILE
