import socket
import threading

import pytest

from ftran.config.home import Home
from ftran.errors import FtranError
from ftran.outbox import mail
from ftran.outbox.mail import check_mail
from tests.fixtures.smtp import PASSWORD, USERNAME
from tests.outbox.payments import payments, set_up

LOGIN = f'username = "{USERNAME}"\npassword_file = "password"\n'
ALERTS = '[alerts]\nemail = ["a@example.com", "b@example.com"]\n'


@pytest.fixture
def home(tmp_path):
    def load(toml, password=PASSWORD):
        (tmp_path / "password").write_text(password + "\n")
        (tmp_path / "ftran.toml").write_text(toml)
        return Home.load(tmp_path)

    return load


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_the_check_logs_in_over_tls_and_sends_nothing(home, smtp, security, monkeypatch):
    monkeypatch.setenv("password", PASSWORD)
    login = LOGIN.replace("_file", "_env") if security == "tls" else LOGIN
    assert check_mail(home(smtp.toml(security) + login + ALERTS)).endswith("with TLS, as ftran")
    assert (smtp.logins, smtp.messages) == (1, [])


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"security": "starttls", "trusted": False}, "not trusted"),
        ({"security": "tls", "trusted": False}, "not trusted"),
        ({"security": "starttls", "offers": "none"}, "STARTTLS"),
    ],
)
def test_no_password_goes_to_a_server_that_has_not_proved_itself(home, smtp, server, cause):
    with pytest.raises(FtranError, match=cause):
        check_mail(home(smtp.toml(**server) + LOGIN))
    assert smtp.logins == 0


@pytest.mark.parametrize(
    ("own", "looked_up", "keys", "greeting"),
    [
        ("app1", "app1.example.com", "", "app1.example.com"),
        ("app1.example.com", "other.example.com", "", "app1.example.com"),
        ("app1", "app1", "", "[127.0.0.1]"),
        ("app_1.example.com", "localhost.localdomain", "", "[127.0.0.1]"),
        ("app1", "app1.example.com", 'ehlo_name = "out.example.com"\n', "out.example.com"),
    ],
)
def test_ehlo_gives_a_full_name_or_else_the_address(home, smtp, monkeypatch, own, looked_up, keys, greeting):
    monkeypatch.setattr(socket, "gethostname", lambda: own)
    monkeypatch.setattr(socket, "getfqdn", lambda: looked_up)
    check_mail(home(smtp.toml("starttls") + keys + ALERTS))
    assert smtp.greetings == [greeting] * 2


def test_a_look_up_that_hangs_holds_no_mail_back(home, smtp, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(mail, "_LOOK_UP_SECONDS", 0.01)
    monkeypatch.setattr(socket, "gethostname", lambda: "app1")
    monkeypatch.setattr(socket, "getfqdn", lambda: (released.wait(30), "late.example.com")[1])
    check_mail(home(smtp.toml() + ALERTS))
    assert smtp.greetings == ["[127.0.0.1]"]
    released.set()


def test_a_host_name_that_is_refused_or_short_points_to_ehlo_name(home, smtp):
    smtp.unknown.add("out.example.com")
    with pytest.raises(FtranError, match="refused this host's name") as refusal:
        check_mail(home(smtp.toml() + 'ehlo_name = "out.example.com"'))
    assert "ehlo_name" in refusal.value.hint
    with pytest.raises(FtranError, match="ehlo_name"):
        home(smtp.toml() + 'ehlo_name = "out"')


def test_the_check_names_a_wrong_password_and_an_unknown_recipient(home, smtp):
    smtp.unknown.add("b@example.com")
    toml = smtp.toml("starttls") + LOGIN + ALERTS
    with pytest.raises(FtranError, match="refused the login"):
        check_mail(home(toml, "wrong"))
    with pytest.raises(FtranError, match=r"refused b@example\.com: 550"):
        check_mail(home(toml))


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        (ALERTS, r"no \[mail\]"),
        ('[alerts]\nemail = ["a@example.com, b@example.com"]', "cannot be"),
        ('[alerts]\nwebhooks = { ops = "https://127.0.0.1" }', "no secret_file"),
        (f'[mail]\nhost = "127.0.0.1"\nsender = "a@example.com"\nsecurity = "none"\n{LOGIN}', "unencrypted"),
    ],
)
def test_settings_that_cannot_work_safely_are_refused(home, toml, cause):
    with pytest.raises(FtranError, match=cause):
        home(toml)


def test_a_refused_recipient_costs_the_others_nothing_and_gets_its_own_later(site, smtp):
    site.configure(rest=smtp.toml("starttls") + ALERTS)
    set_up(site)
    smtp.unknown.add("a@example.com")
    site.drop("a.csv", payments(1, "x"))
    assert (site.run().exit, smtp.recipients) == (0, ["b@example.com"])
    smtp.unknown.clear()
    assert (site.ftran("outbox", "--deliver").exit, smtp.recipients) == (
        0,
        ["b@example.com", "a@example.com"],
    )
    assert smtp.messages[0]["Subject"] == "[ftran] a.csv (file 1) has 1 failed record of 2"
    assert "1 from line 3: id: " in smtp.messages[0].get_content()


def test_a_file_s_name_stays_text_in_headers_and_body(site, smtp):
    site.configure(rest=smtp.toml() + '[alerts]\nemail = ["a@example.com"]')
    set_up(site)
    site.drop("é\r\nBcc: c@example.com\n\n<b>=?utf-8?q?=0AX-Forged:_1?=.csv", payments(1, count=2))
    assert site.run().exit == 3
    (message,) = smtp.messages
    assert (message["Bcc"], message["X-Forged"], message.get_content_type()) == (None, None, "text/plain")
    assert r"é\r\nBcc: c@example.com\n\n<b>=\?utf-8?q?=0AX-Forged:_1?=.csv" in message["Subject"]
    assert not any(line.startswith("Bcc") for line in message.get_content().splitlines())
