import io
import logging
import socket
import subprocess
import threading
import time
from dataclasses import replace

import pytest
from paramiko import Channel
from paramiko.packet import Packetizer
from paramiko.sftp import CMD_EXTENDED

from ftran.demo.sender import HOST, make_ssh_key, running_sshd
from ftran.errors import Code, FtranError
from ftran.intake.locations.sftp_session import Session
from ftran.intake.locations.storage import Address
from tests.locations.site import Site, fails, files_under


def site_on(sshd, path, more=""):
    return Site(path, sshd.location_toml(path / "shared") + more)


def test_one_connection_is_made_and_only_when_needed(relay, tmp_path):
    with site_on(relay.sshd, tmp_path) as site:
        site.locations.folder("@INSTALL_DIR/x")
        assert relay.connections == 0
        site.folder.entries()
        site.locations.folder("@SHARED_DIR/archive").make()
        assert relay.connections == 1


@pytest.mark.parametrize(("changed", "saying"), [(False, "is not in"), (True, "has changed")])
def test_an_unknown_or_changed_host_key_is_refused_until_the_hint_is_followed(
    sshd, tmp_path, changed, saying
):
    known_hosts = tmp_path / "known hosts"
    if changed:
        known_hosts.write_text(f"[{HOST}]:{sshd.port} {make_ssh_key(tmp_path / 'other')}\n")
    with site_on(replace(sshd, known_hosts=known_hosts), tmp_path) as site:
        with pytest.raises(FtranError, match=saying) as refused:
            site.folder.entries()
        assert refused.value.code == Code.HOST_KEY_REFUSED
        subprocess.run(refused.value.hint.partition("run: ")[2], shell=True, check=True, capture_output=True)
        assert site.folder.entries() == []


def test_hashed_known_hosts_work(sshd, tmp_path):
    known_hosts = tmp_path / "known_hosts"
    known_hosts.write_text(sshd.known_hosts.read_text())
    subprocess.run(["ssh-keygen", "-H", "-f", known_hosts], check=True, capture_output=True)
    with site_on(replace(sshd, known_hosts=known_hosts), tmp_path) as site:
        assert site.folder.entries() == []


def test_a_wrong_key_and_password_are_a_refused_login(sshd, tmp_path):
    make_ssh_key(tmp_path / "other")
    (tmp_path / "password").write_text("wrong\n")
    other = replace(sshd, key_file=tmp_path / "other")
    with site_on(other, tmp_path, 'password_file = "password"') as site, fails(Code.LOGIN_REFUSED, sshd.user):
        site.folder.entries()


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
def test_a_key_with_a_passphrase_needs_its_file(tmp_path, kind):
    (tmp_path / "phrase").write_text("sésame\r\n")
    with running_sshd(tmp_path / "odd 100% name") as sshd:
        make_ssh_key(sshd.key_file, "sésame", kind)
        with site_on(sshd, tmp_path) as site, fails(Code.INVALID_CONFIG, "key_passphrase_file"):
            site.folder.entries()
        with site_on(sshd, tmp_path, 'key_passphrase_file = "phrase"') as site:
            assert site.folder.entries() == []


@pytest.mark.parametrize(
    "url", ["sftp://me:hunter2@{server}/x", "sftp://me:hunter2/@{server}/x", "ftp://{server}/hunter2"]
)
def test_a_bad_url_is_a_config_error_that_never_quotes_it(sshd, tmp_path, url):
    url = url.format(server=f"{HOST}:{sshd.port}")
    with pytest.raises(FtranError, match=r"locations\.SHARED_DIR\.url") as refused:
        Site(tmp_path, f'[locations.SHARED_DIR]\nurl = "{url}"').folder.entries()
    assert refused.value.code == Code.INVALID_CONFIG
    assert "hunter2" not in refused.value.message + refused.value.hint


@pytest.mark.parametrize(("tail", "path"), [("", "."), ("/", "/"), ("/~/in", "./in"), ("/a%20b", "/a b")])
def test_a_url_names_an_absolute_folder_or_one_under_the_logins(tail, path):
    address = Address.parse("X", f"sftp://me%40corp@example.com{tail}")
    assert (address.user, address.port, address.path) == ("me@corp", 22, path)


@pytest.mark.parametrize(("listening", "saying"), [(False, "Cannot reach"), (True, "no answer")])
def test_a_server_that_is_down_or_mute_interrupts(sshd, tmp_path, listening, saying):
    with socket.socket() as port:
        port.bind((HOST, 0))
        if listening:
            port.listen()
        site = site_on(replace(sshd, port=port.getsockname()[1]), tmp_path, "timeout_seconds = 0.2")
        with site, fails(Code.INTERRUPTED, saying):
            site.folder.entries()


def test_a_link_cut_at_any_point_of_the_login_interrupts_without_a_traceback(relay, tmp_path, caplog, capfd):
    with site_on(relay.sshd, tmp_path) as site:
        site.folder.entries()
        whole = relay.bytes
    caplog.set_level(logging.DEBUG)
    for count in range(1, whole - 600, 250):
        with site_on(relay.sshd, tmp_path) as site, fails(Code.INTERRUPTED):
            relay.after(count, relay.cut)
            site.folder.entries()
    assert "Traceback" not in capfd.readouterr().err
    assert logging.getLogger("paramiko").propagate is False


@pytest.mark.parametrize("fault", ["stall", "cut"])
@pytest.mark.parametrize("upload", [False, True])
def test_a_transfer_that_stalls_or_is_cut_interrupts_and_can_be_repeated(relay, tmp_path, fault, upload):
    data = bytes(8_000_000)
    with site_on(relay.sshd, tmp_path, "timeout_seconds = 1") as site:
        site.drop("a.csv", data)
        folder = site.folder

        def transfer():
            return folder.put("a.csv", io.BytesIO(data)) if upload else folder.download("a.csv", len)

        relay.after(1_000_000, getattr(relay, fault))
        with fails(Code.INTERRUPTED, "no answer" if fault == "stall" else "was lost"):
            transfer()
        transfer()
        assert files_under(site.inbox) == {"a.csv": data}


@pytest.mark.parametrize("fault", ["stall", "cut"])
def test_a_connection_that_died_while_idle_is_reopened(relay, tmp_path, fault):
    with site_on(relay.sshd, tmp_path, "timeout_seconds = 1") as site:
        folder = site.folder
        getattr(relay, fault)()
        time.sleep(1.05)
        folder.put("a.csv", io.BytesIO(b"1"))
        assert (relay.connections, files_under(site.inbox)) == (2, {"a.csv": b"1"})


def test_a_read_only_server_is_named_before_any_work(tmp_path):
    with running_sshd(tmp_path / "sshd", "-R") as sshd, site_on(sshd, tmp_path) as site:
        site.folder.require(Code.INVALID_PATH)
        with fails(Code.INVALID_ERROR_LOG_PATH, "Permission denied"):
            site.folder.require(Code.INVALID_ERROR_LOG_PATH, writable=True)
        with fails(Code.INVALID_PATH, "Permission denied"):
            site.folder.child("new").can_make(Code.INVALID_PATH)


def test_a_write_that_the_server_refuses_is_never_taken_for_done(tmp_path):
    with running_sshd(tmp_path / "sshd", "-P write") as sshd, site_on(sshd, tmp_path) as site:
        with fails(Code.SETUP_FAULT, "Cannot write log.csv"):
            site.folder.put("log.csv", io.BytesIO(b"1"))
        assert files_under(site.inbox) == {}


def test_a_server_is_asked_for_no_extension_that_it_did_not_offer(tmp_path, monkeypatch):
    asked, send = set(), Session._async_request

    def noting(session, replies, kind, *arguments):
        asked.update(arguments[:1] if kind == CMD_EXTENDED else ())
        return send(session, replies, kind, *arguments)

    monkeypatch.setattr(Session, "_async_request", noting)
    with running_sshd(tmp_path / "sshd", "-P fsync") as sshd, site_on(sshd, tmp_path) as site:
        site.folder.put("log.csv", io.BytesIO(b"1"))
    assert asked == {"limits@openssh.com", "posix-rename@openssh.com"}


def test_a_server_without_openssh_extensions_works(tmp_path):
    lacking = "-P posix-rename,fsync,limits"
    with running_sshd(tmp_path / "sshd", lacking) as sshd, site_on(sshd, tmp_path) as site:
        for data in (b"old", bytes(100_000)):
            site.folder.put("log.csv", io.BytesIO(data))
            assert b"".join(site.folder.blocks("log.csv")) == data


def test_a_rename_replaces_a_file_only_when_told_to(sftp_site):
    folder = sftp_site.folder
    sftp_site.drop("old", b"1"), sftp_site.drop("new", b"2")
    with pytest.raises(OSError):
        folder.storage.rename(folder.path / "old", folder.path / "new", replace=False)
    assert files_under(sftp_site.inbox) == {"old": b"1", "new": b"2"}
    folder.storage.rename(folder.path / "old", folder.path / "new", replace=True)
    assert files_under(sftp_site.inbox) == {"new": b"1"}


@pytest.mark.parametrize(
    "lines",
    [
        "{host} {other}\n{host} {key}",
        "{host}  \t{key} a comment",
        "|1|cut|short {other}\nx ssh-ed25519 AAAA\n@cert-authority *.example.com {other}\n{host} {key}",
        "@revoked {host} {other}\nelsewhere,{host} {key}",
    ],
    ids=["two of a kind", "spacing", "others' lines", "another revoked"],
)
def test_known_hosts_is_read_as_openssh_reads_it(sshd, tmp_path, lines):
    host, key = sshd.known_hosts.read_text().strip().split(" ", 1)
    sshd = replace(sshd, known_hosts=tmp_path / "known_hosts")
    sshd.known_hosts.write_text(
        lines.format(host=host, key=key, other=make_ssh_key(tmp_path / "other")) + "\n"
    )
    subprocess.run(sshd.sftp_command(), input=b"", check=True)
    with site_on(sshd, tmp_path) as site:
        assert site.folder.entries() == []


def test_a_revoked_host_key_is_refused_though_it_is_also_listed(sshd, tmp_path):
    line = sshd.known_hosts.read_text()
    sshd = replace(sshd, known_hosts=tmp_path / "known_hosts")
    sshd.known_hosts.write_text(f"{line}@revoked * {line.split(' ', 1)[1]}")
    with site_on(sshd, tmp_path) as site, fails(Code.HOST_KEY_REFUSED, "revoked"):
        site.folder.entries()


def test_a_server_with_no_method_in_common_is_a_fault_of_the_set_up(tmp_path):
    with running_sshd(tmp_path / "sshd") as sshd, site_on(sshd, tmp_path) as site:
        with (tmp_path / "sshd/sshd_config").open("a") as config:
            config.write("KexAlgorithms diffie-hellman-group1-sha1\n")
        with fails(Code.SETUP_FAULT, "no acceptable kex"):
            site.folder.entries()


def test_a_key_under_a_cipher_that_cannot_be_read_is_named(sshd, tmp_path):
    (tmp_path / "phrase").write_text("sesame")
    locking = ["-N", "sesame", "-a", "1", "-Z", "chacha20-poly1305@openssh.com"]
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", *locking, "-f", tmp_path / "key"], check=True)
    site = site_on(replace(sshd, key_file=tmp_path / "key"), tmp_path, 'key_passphrase_file = "phrase"')
    with site, fails(Code.INVALID_CONFIG, "key_file"):
        site.folder.entries()


def test_a_packet_damaged_during_the_login_interrupts(sshd, tmp_path, monkeypatch):
    receive = Packetizer.read_all

    def damaging(packetizer, count, check_rekey=False):
        data = receive(packetizer, count, check_rekey)
        is_encrypted = threading.current_thread().initial_kex_done
        return data[:-1] + bytes([data[-1] ^ 1]) if is_encrypted and count > 16 else data

    monkeypatch.setattr(Packetizer, "read_all", damaging)
    with site_on(sshd, tmp_path) as site, fails(Code.INTERRUPTED, "was lost"):
        site.folder.entries()


@pytest.mark.parametrize(("limit", "packets"), [("", 2), ("max_requests = 1", 4)])
def test_a_small_file_is_written_in_two_round_trips_unless_requests_must_go_singly(
    sshd, tmp_path, monkeypatch, limit, packets
):
    with site_on(sshd, tmp_path, limit) as site:
        folder, sent, send = site.folder, [], Channel.send
        monkeypatch.setattr(Channel, "send", lambda channel, data: sent.append(data) or send(channel, data))
        folder.storage.create(folder.path / "a", [b"1"], 0o600)
        assert (len(sent), files_under(site.inbox)) == (packets, {"a": b"1"})
