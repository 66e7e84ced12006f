"""Another writer, and an editor of request types, at work in the middle of a file."""

import re
import shlex

import pytest

from tests.faults.midway import held, recovers, says


def test_an_undo_that_deadlocks_with_another_writer_runs_again(make, admin_url):
    """For units, which every other way in applies alike, see tests/once."""
    target = make("undo")
    target.give()
    with held(target, admin_url) as (other, _):
        # The backend that looks for the deadlock first is the one that gives way.
        other.execute("SET deadlock_timeout = '60s'; UPDATE account SET balance = balance")
    target.finish()
    target.check()


def edit(site, name, old, new):
    path = site.home / "request_types" / name
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("name", ["run", "undo"])
def test_work_under_way_ends_as_it_began_whatever_is_edited(site, make, name):
    target = make(name)
    target.give()
    with held(target):
        edit(site, "add.sql", "+ amount", "- amount")
        edit(site, "T.toml", "services", "half saved")
    target.finish()
    target.check()


def test_a_restart_under_edited_services_stops_until_they_are_put_back(site, make):
    target = make("daemon")
    target.give()
    with held(target):
        edit(site, "add.sql", "+ amount", "- amount")
        target.kill()
    target.start()
    says(target, "CONFIG_CHANGED", "`ftran run --feed acme --accept-config`")
    edit(site, "add.sql", "- amount", "+ amount")
    recovers(target)


@pytest.mark.parametrize("name", ["run", "portal"])
def test_the_command_in_the_hint_finishes_the_file_under_the_new_services(site, make, name):
    target = make(name)
    target.give()
    with held(target):
        edit(site, "add.sql", "balance + amount", "amount + balance")
        target.kill()
    target.start()
    command = re.search("CONFIG_CHANGED.*`ftran (.*)`", target.await_complaint(), re.DOTALL)[1]
    assert site.ftran(*shlex.split(command)).exit == 0
    target.check()
