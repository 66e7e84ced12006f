"""Who a command is recorded as."""

import os
import pwd

import pytest

from ftran.cli.common import engine_of

NAMES = ("LOGNAME", "USER", "LNAME", "USERNAME", "SUDO_USER")
NOBODY = pwd.getpwnam("nobody").pw_uid


@pytest.mark.parametrize(
    ("uid", "sudo_user", "actor"),
    [
        (NOBODY, "cfo", "nobody"),
        (2**31 - 7, "cfo", f"uid {2**31 - 7}"),
        (0, "ann", "ann as root"),
        (0, "", "root"),
    ],
)
def test_the_actor_is_the_uid_and_only_root_is_believed_about_sudo(site, monkeypatch, uid, sudo_user, actor):
    for name in NAMES:
        monkeypatch.setenv(name, "cfo")
    monkeypatch.setenv("SUDO_USER", sudo_user)
    monkeypatch.setattr(os, "getuid", lambda: uid)
    assert engine_of(site.home).actor == actor


def test_no_variable_makes_an_uploader_a_second_person(customers, site, monkeypatch):
    customers.request_type("[guards]\napproval = true")
    monkeypatch.setattr(os, "getuid", lambda: NOBODY)
    assert site.ftran("upload", customers.drop("a.csv", [1], "Bern"), "--request-type", "T").exit == 3
    for name in NAMES:
        monkeypatch.setenv(name, "cfo")

    assert "FORBIDDEN" in site.ftran("approve", 1).output
    assert customers.count("city = 'Bern'") == 0
