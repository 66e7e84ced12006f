import json
import socket
import ssl
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from ftran.config.settings import Portal
from ftran.errors import FtranError
from ftran.portal.server import Server, require_https_beyond_loopback
from tests.portal import ledger


@contextmanager
def started(site, **environment):
    """`ftran portal` as a process of its own, and its address."""
    with site.start("portal", "--port", 0, "--log-format", "json", **environment) as process:
        try:
            lines = map(json.loads, process.stderr)
            yield process, next(line["listening"] for line in lines if "listening" in line)
        finally:
            process.kill()


def test_it_resumes_uploads_tells_systemd_and_stops_on_sigterm(site, portal, tmp_path):
    ledger.set_up(site)
    portal.runs_uploads = False
    portal.api("uploader").post("/api/request-types/T/files", files={"file": ("a.csv", ledger.csv("a,1"))})
    portal.stop()
    assert ledger.balances(site) == {}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "n"))
        manager.settimeout(60)
        with started(site, NOTIFY_SOCKET=str(tmp_path / "n")) as (process, url):
            assert url.startswith("http://127.0.0.1:")
            assert [manager.recv(99), manager.recv(99)] == [b"READY=1", b"STATUS=Running\nWATCHDOG=1"]
            portal.wait_for_uploads()
            process.terminate()
            assert process.wait(60) == 0
            assert [json.loads(line)["message"] for line in process.stderr][-1] == "Stopped."
    assert ledger.balances(site) == {"a": "1.00"}


def test_it_is_not_opened_to_a_network_without_https(site, portal):
    for host in ("0.0.0.0", "::", ""):
        require_https_beyond_loopback(Portal(url="https://ftran.example.com"), host)
        with pytest.raises(FtranError, match="needs an https address"):
            require_https_beyond_loopback(Portal(url="http://localhost"), host)
    taken = portal.url.rpartition(":")[2]
    assert "cannot listen" in site.ftran("portal", "--port", taken).stderr
    site.configure(rest='[portal]\nurl = "http://ftran.example.com"')
    assert "in the clear" in site.ftran("portal", "--port", 0).stderr


def test_it_serves_tls_itself(site, portal, monkeypatch):
    site.configure(rest='[portal]\ntls_cert_file = "cert"\ntls_key_file = "key"')
    assert "certificate or key cannot be used" in site.ftran("portal", "--port", 0).stderr
    command = "openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=portal"
    name = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command.split(), *name], cwd=site.home, check=True, capture_output=True)
    monkeypatch.setenv("TLS_KEY", (site.home / "key").read_text())
    trust = ssl.create_default_context(cafile=site.home / "cert")
    for key in ('tls_key_file = "key"', 'tls_key_env = "TLS_KEY"'):
        site.configure(rest=f'[portal]\ntls_cert_file = "cert"\n{key}')
        server = Server(portal.home, "portal", port=0)
        server.start()
        try:
            assert httpx.get(f"{server.url}/api/me", verify=trust, trust_env=False).status_code == 401
        finally:
            server.stop()


def test_other_commands_do_not_load_the_portals_libraries():
    code = "import sys, ftran.cli.main, ftran.engine.run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "ftran.cli.portal" in loaded
    assert not {"fastapi", "uvicorn", "argon2", "authlib", "jinja2", "gnupg"} & {*loaded}
