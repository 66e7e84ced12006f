import ssl
from contextlib import closing

import httpx
import pytest

from tests.portal.provider import CLIENT, SECRET, Provider, new_key
from tests.portal.pyop_provider import PyopProvider
from tests.portal.test_access import who

CLERK = {"sub": "1", "email": "Clerk@example.com", "email_verified": True}


def configure(site, provider, more=""):
    keys = f'issuer = "{provider.issuer}"\nclient_id = "{CLIENT}"\nclient_secret_file = "secret"'
    site.configure(rest=f"[portal.oidc]\n{keys}\n{more}")


@pytest.fixture
def clerk(site, portal):
    (site.home / "secret").write_text(SECRET + "\n")
    site.ftran("user", "add", "clerk", "--role", "viewer", "--oidc", "--email", "clerk@example.com")


@pytest.fixture
def pyop(clerk, loopback_certificate):
    with closing(PyopProvider(loopback_certificate[1])) as provider:
        provider.user.update(email="clerk@example.com", email_verified=True)
        yield provider


@pytest.fixture
def provider(site, clerk):
    with Provider() as provider:
        configure(site, provider)
        provider.claims = CLERK
        yield provider
        provider.shutdown()


def callback_for(client, wanted="/"):
    there = client.get("/oidc/start", params={"next": wanted}).headers["Location"]
    return client.get(there).headers["Location"]


def signed_in(portal):
    client = portal.client()
    status = client.get(callback_for(client)).status_code
    assert status == (303 if who(client) else 401)
    return who(client)


@pytest.fixture
def secret_in_environment(site, provider, monkeypatch):
    config = site.home / "ftran.toml"
    config.write_text(
        config.read_text().replace('client_secret_file = "secret"', 'client_secret_env = "OIDC"')
    )
    (site.home / "secret").unlink()
    monkeypatch.setenv("OIDC", SECRET)


def test_the_client_secret_may_come_from_the_environment(portal, secret_in_environment):
    assert signed_in(portal) == "clerk"


def test_the_address_finds_the_account_once_and_the_subject_from_then_on(site, portal, provider):
    for wanted, reached in (("/files?a=b;c", "/files?a=b;c"), ("//example.com", "/")):
        client = portal.client()
        assert client.get(callback_for(client, wanted)).headers["Location"] == reached
        assert who(client) == "clerk"
    provider.claims = CLERK | {"sub": "2"}
    assert signed_in(portal) is None
    provider.claims = CLERK | {"email": "renamed@example.com"}
    assert signed_in(portal) == "clerk"
    site.ftran("user", "disable", "clerk")
    assert signed_in(portal) is None


def test_a_token_that_is_wrong_in_any_way_signs_nobody_in(portal, provider):
    faults = [
        *({"nonce": "other"}, {"aud": "other"}, {"iss": "https://example.com"}, {"exp": 1}, {"sub": ""}),
        *({"email_verified": False}, {"email": "operator@example.com"}, {"email": "cler\u212a@example.com"}),
    ]
    for fault in faults:
        provider.claims = CLERK | fault
        assert signed_in(portal) is None, fault
    provider.claims, provider.signing_key = CLERK, new_key()
    assert signed_in(portal) is None
    provider.signing_key = provider.key
    assert signed_in(portal) == "clerk"


def test_only_the_browser_that_began_can_finish(portal, provider):
    one, other = portal.client(), portal.client()
    callback, others = callback_for(one), callback_for(other)
    with_own_state = callback.split("&state=")[0] + "&state=" + others.split("&state=")[1]
    for client, url in ((portal.client(), callback), (other, callback), (other, with_own_state)):
        assert (client.get(url).status_code, who(client)) == (401, None)


def test_a_token_endpoint_that_answers_with_a_page_is_a_passing_fault(portal, provider):
    for provider.token_page in ((200, b"<html>Hi</html>"), (403, b"<html>No</html>"), (200, []), (200, "a")):
        client = portal.client()
        assert client.get(callback_for(client)).status_code == 503


def test_a_provider_that_is_down_is_a_passing_fault(portal, provider):
    provider.shutdown()
    provider.server_close()
    assert portal.client().get("/oidc/start").status_code == 503


def signed_in_at(pyop, portal, certificate):
    client, trust = portal.client(), ssl.create_default_context(cafile=certificate)
    pyop.client["redirect_uris"] = [f"{portal.url}/oidc/callback"]
    there = client.get("/oidc/start").headers["Location"]
    client.get(httpx.get(there, verify=trust, trust_env=False).headers["Location"])
    return who(client)


def test_a_real_provider_gives_the_address_by_userinfo_under_the_systems_authorities(
    site, portal, pyop, proxy, loopback_certificate, monkeypatch, caplog
):
    certificate = loopback_certificate[0]
    configure(site, pyop)
    refused = portal.client().get("/oidc/start")
    assert (refused.status_code, "certificate was refused" in caplog.text) == (503, True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))  # Where OpenSSL finds the system's.
    pyop.user["email_verified"] = False
    assert signed_in_at(pyop, portal, certificate) is None
    pyop.user["email_verified"] = True
    assert [signed_in_at(pyop, portal, certificate) for _ in range(2)] == ["clerk"] * 2
    assert (pyop.paths.count("/userinfo"), proxy.methods) == (2, [])


def test_ca_file_and_use_proxy_hold_for_the_provider(
    site, portal, pyop, proxy, loopback_certificate, monkeypatch
):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "/dev/null")
    configure(site, pyop, f'ca_file = "{loopback_certificate[0]}"\nuse_proxy = true')
    assert signed_in_at(pyop, portal, loopback_certificate[0]) == "clerk"
    assert proxy.methods == ["CONNECT"] * 4


OURS, OTHER = {"email": "clerk@example.com"}, {"email": "other@example.com"}
VERIFIED, DENIED = {"email_verified": True}, {"email_verified": False}


@pytest.mark.parametrize("trust_email", [False, True])
def test_an_address_counts_only_if_it_is_this_subjects_and_verified(site, portal, provider, trust_email):
    configure(site, provider, f"trust_email = {str(trust_email).lower()}")
    provider.metadata = {"userinfo_endpoint": f"{provider.issuer}/userinfo"}
    cases = [
        ({}, OURS | VERIFIED, True),
        (OURS, VERIFIED, True),
        (OURS | VERIFIED, OURS | DENIED, True),  # It is not asked.
        (OURS, OURS, trust_email),
        (OURS, OURS | DENIED, False),
        (DENIED, OURS | VERIFIED, False),
        (OURS, OTHER | VERIFIED, False),
        ({}, OURS | VERIFIED | {"sub": "2"}, False),
        ({}, VERIFIED | {"email": ["clerk@example.com"]}, False),
        ({}, VERIFIED | {"email": "clerk@example.com\0"}, False),
    ]
    for in_token, in_user_info, is_admitted in cases:
        site.sql("UPDATE ftran.account SET oidc_subject = NULL")
        provider.claims, provider.user_info = {"sub": "1"} | in_token, {"sub": "1"} | in_user_info
        assert (signed_in(portal) == "clerk") == is_admitted, (in_token, in_user_info)


def test_userinfo_that_is_down_stops_only_a_first_sign_in(portal, provider):
    provider.metadata, provider.claims = {"userinfo_endpoint": f"{provider.issuer}/userinfo"}, {"sub": "1"}
    client = portal.client()
    assert client.get(callback_for(client)).status_code == 503
    provider.user_info = CLERK
    assert signed_in(portal) == "clerk"
    provider.user_info = None
    assert signed_in(portal) == "clerk"


def test_a_redirect_is_followed_only_to_a_protected_address(portal, provider, monkeypatch, caplog):
    provider.metadata = {"jwks_uri": f"{provider.issuer}/old_keys"}
    provider.moved_keys = provider.issuer.replace("127.0.0.1", "localhost") + "/keys"
    monkeypatch.setattr("ftran.config.settings.portal.is_loopback", "127.0.0.1".__eq__)
    client = portal.client()
    client.get(callback_for(client))
    assert ("without https" in caplog.text, who(client)) == (True, None)
    provider.moved_keys = "/keys"
    assert signed_in(portal) == "clerk"
