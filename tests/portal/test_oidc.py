import pytest

from tests.portal.provider import CLIENT, SECRET, Provider, new_key
from tests.portal.test_access import who

CLERK = {"sub": "1", "email": "Clerk@example.com", "email_verified": True}


@pytest.fixture
def provider(site, portal, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with Provider() as provider:
        (site.home / "secret").write_text(SECRET + "\n")
        keys = f'issuer = "{provider.issuer}"\nclient_id = "{CLIENT}"\nclient_secret_file = "secret"'
        site.configure(rest=f"[portal.oidc]\n{keys}")
        site.ftran("user", "add", "clerk", "--role", "viewer", "--oidc", "--email", "clerk@example.com")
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


def test_a_provider_that_is_down_is_a_passing_fault(portal, provider):
    provider.shutdown()
    provider.server_close()
    assert portal.client().get("/oidc/start").status_code == 503
