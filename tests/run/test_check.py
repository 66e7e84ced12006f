"""`ftran check`."""

import socket

import psycopg
import pytest

from tests.run.payments import GOOD, TYPE

SQL = "key = []" + TYPE + '[[services]]\nkind = "sql"\nfile = "more.sql"\n'


@pytest.mark.no_schema
def test_check_changes_nothing(bank):
    bank.request_type(SQL, more="INSERT INTO payment VALUES ('x', 1)")
    feed = "request_type = 'T'\npath = '@SHARED_DIR/in'\nerror_log_path = '@SHARED_DIR/log'"
    bank.configure(rest=f"[feeds.acme]\n{feed}")
    bank.drop("p.csv", GOOD)
    before = sorted(bank.home.rglob("*"))
    assert bank.ftran("check").exit == 0
    assert sorted(bank.home.rglob("*")) == before
    assert bank.sql("SELECT to_regnamespace('ftran'), count(*) FROM payment") == [(None, 0)]


def test_check_names_each_fault_of_the_set_up(bank, admin_url):
    with psycopg.connect(admin_url, autocommit=True) as admin:
        admin.execute("CREATE TABLE theirs (id text, amount numeric); GRANT SELECT ON theirs TO PUBLIC")
    for toml, sql, named in [
        (TYPE.replace('"payment"', '"paymnet"'), "", "paymnet"),
        (TYPE + 'columns = { amuont = "amount" }', "", "amuont"),
        (TYPE.replace('"payment"', '"theirs"'), "", "theirs"),
        (TYPE + 'when = "amuont > 0"', "", "amuont"),
        (TYPE + 'when = "amount >"', "", "syntax error"),
        (TYPE.replace("min = 0", 'references = "nowhere.id"'), "", "nowhere"),
        ("[file]\nencryption = true" + TYPE, "", "gnupg"),
        ("validator = 'absent:check'" + TYPE, "", "absent"),
        (TYPE.replace("min = 0", 'expr = "id * 2"'), "", "expr of amount"),
        (SQL, "UPDATE payment SET amuont = 1", "amuont"),
        (SQL, "UPDTAE payment SET amount = 1", "UPDTAE"),
    ]:
        bank.request_type(toml, more=sql)
        done = bank.ftran("check")
        assert (done.exit, named in done.stdout, "HINT: " in done.stdout) == (1, True, True), done.stdout


def test_check_refuses_the_error_log_folder_that_a_run_would(bank):
    feed = "request_type = 'T'\npath = '@SHARED_DIR/in'\nerror_log_path = '@SHARED_DIR/in'"
    bank.configure(rest=f"[feeds.acme]\n{feed}")
    assert "INVALID_ERROR_LOG_PATH" in bank.ftran("check").stdout


def test_offline_and_for_one_type_check_leaves_alone_what_it_does_not_need(bank):
    bank.request_type(TYPE)
    bank.request_type("[file]\nencryption = true\npassphrase_env = 'UNSET'" + TYPE, code="FAR")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"127.0.0.1:{server.getsockname()[1]}"
        rest = f"""
            [locations.FAR]
            url = "sftp://me@{address}/drop"
            password_env = "UNSET"
            [alerts]
            webhooks.chat = "http://{address}/"
            secret_file = "keys/absent"
            [feeds.near]
            request_type = "T"
            path = "@SHARED_DIR/in"
            [feeds.far]
            request_type = "FAR"
            path = "@FAR/in"
            archive_path = "@FAR/archive"
        """
        bank.configure(rest=rest)
        done = bank.ftran("check", "--request-type", "T")
        assert (done.exit, "@FAR" in done.stdout, "location @SHARED_DIR" in done.stdout) == (0, False, True)
        bank.url = f"postgresql://me@{address}/none"
        bank.configure(rest=rest)
        assert bank.ftran("check", "--offline").exit == 0 and not (bank.home / "var").exists()
        for old, new, named in [
            ("@FAR/in", "@FRA/in", "Did you mean @FAR"),
            ("@FAR/archive", "@FAR/in/", "write its own there"),
            ("password_env", "#", "no way to log in"),
            ("@FAR/in", "@SHARED_DIR/in", "have one folder"),
            ("archive_path =", "cron = '61 * * * *' #", "cron"),
        ]:
            bank.configure(rest=rest.replace(old, new))
            done = bank.ftran("check", "--offline")
            assert (done.exit, named in done.stdout) == (1, True), done.output
        with pytest.raises(BlockingIOError):
            server.accept()
