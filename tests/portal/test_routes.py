"""What holds for every route, found from the app's own table so that a new one is covered too."""

import re
from importlib import resources

import pytest
from fastapi import APIRouter

from ftran.portal.access.users import ROLES
from tests.portal import ledger

PUBLIC = {"/sign-in", "/static", "/oidc/start", "/oidc/callback"}
SECRET = "hush"
VALUES = {
    "file_id": 1,
    "record_no": 1,
    "delivery_id": 1,
    "request_type": "T",
    "entity": "account",
    "code": "a",
    "value": "a",
    "hold_id": 1,
    "fingerprint": "0",
}
MARKING = {"before": "ERROR", "after": "IGNORE"}
BODIES = {
    "erase": {"code": "a", "ticket": "T1", "fingerprint": "0"},
    "mark": {"from": "ERROR", "to": "IGNORE"},
    "approve": {"hold_id": 1},
    "decline": {"hold_id": 1},
    "undo": {"fingerprint": "0"},
    "continue": {},
    "take-again": {},
}
OWNED = ("file_id", "request_type", "entity", "delivery_id")
ENTITY = '[entities.account.sections]\nBalance = { table = "balance", code = "account" }'


@pytest.fixture
def filled(site, portal):
    """One file of type T, with history and a flagged delivery, whose names and values hold SECRET."""
    site.configure(rest=ENTITY)
    ledger.set_up(site, f'description = "{SECRET}"')
    assert site.ftran("db", "migrate").exit == 0
    upload = {"file": (f"{SECRET}.csv", ledger.csv("a,1", f"{SECRET},?"))}
    assert portal.api("uploader").post("/api/request-types/T/files", files=upload).status_code == 202
    portal.wait_for_uploads()
    site.sql(
        "WITH e AS (INSERT INTO ftran.outbox_event (key, kind, subject, facts, file_id)"
        " VALUES ('k', 'records_failed', %s, '{}', 1) RETURNING event_id)"
        " INSERT INTO ftran.outbox_delivery (event_id, channel, recipient, ordered, state)"
        " SELECT event_id, 'webhook', 'ops', false, 'flagged' FROM e",
        SECRET,
    )
    return portal


def calls(portal):
    for rule in portal.server.app.state.rules:
        path = re.sub(r"\{(\w+)[^}]*\}", lambda found: str(VALUES[found[1]]), rule.path)
        for method in sorted(rule.methods - {"HEAD"}):
            yield rule, method, path


def call(client, method, path):
    """With all that any route could need, so that no refusal is merely for a missing field."""
    if method == "GET":
        return client.get(path, params=VALUES | (MARKING if path.endswith("/mark") else {}))
    if path.startswith("/api/") and not path.endswith(("/files", "/correct", "/preview")):
        return client.request(method, path, json=BODIES.get(path.rpartition("/")[2], {"records": []}))
    form = VALUES | MARKING | {"ticket": "CHG0000001"}
    return client.request(method, path, data=form, files={"file": ("b.csv", ledger.csv("b,1"))})


def state(site):
    tables = ("ftran.file_request", "ftran.file_request_detail", "ftran.outbox_delivery", "balance")
    return [site.sql(f"SELECT t::text FROM {table} AS t ORDER BY 1") for table in tables]


def test_every_route_refuses_the_anonymous_an_outsider_a_lesser_role_and_a_missing_csrf_token(site, filled):
    before, found = state(site), list(calls(filled))
    assert {rule.path for rule, *_ in found} >= {"/api/files", "/sign-in", "/static"}
    anonymous, false_token = filled.client(), filled.client()
    false_token.headers["Authorization"] = "Bearer ftran_none"
    for rule, method, path in found:
        assert rule.is_public == (rule.path in PUBLIC) and (rule.is_public or rule.role), rule
        if method != "GET":
            refusal = call(filled.client("operator", csrf=False), method, path)
            assert refusal.status_code == 403 and "CSRF" in refusal.text, (method, path)
        if rule.is_public:
            continue
        for stranger in (anonymous, false_token):
            refusal = call(stranger, method, path)
            if path.startswith("/api/"):
                assert refusal.status_code == 401, (method, path)
            else:
                assert refusal.status_code == 303 and refusal.headers["Location"].startswith("/sign-in")
        for role in ROLES[: ROLES.index(rule.role)]:
            assert call(filled.client(role), method, path).status_code == 403, (method, path)
        answer = call(filled.client("outsider"), method, path)
        assert SECRET not in answer.text and answer.status_code < 500, (method, path)
        if any(f"{{{name}" in rule.path for name in OWNED):
            assert answer.status_code == 404, (method, path)
    assert state(site) == before


def test_what_the_outsider_is_refused_is_there_for_an_operator(filled):
    operator = filled.client("operator")
    answers = {path: call(operator, method, path) for _, method, path in calls(filled) if method == "GET"}
    of_api = {path: answer.status_code for path, answer in answers.items() if path.startswith("/api/")}
    assert {path for path, status in of_api.items() if status != 200} == {
        "/api/files/1/merged",
        "/api/files/1/changes",
    }
    for path in ("/api/files", "/api/request-types", "/api/deliveries/flagged", "/api/files/1/records"):
        assert SECRET in operator.get(path).text
    for path, answer in answers.items():
        assert answer.status_code < 500, path
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
        assert answer.headers["X-Content-Type-Options"] == "nosniff"


def test_a_route_that_names_no_role_is_closed_to_everyone(portal, monkeypatch):
    router = APIRouter()
    router.get("/forgotten")(lambda: "open")
    monkeypatch.setattr("ftran.portal.api.status.router", router)
    assert portal.client("operator").get("/forgotten").status_code == 403
    assert portal.client().get("/forgotten").status_code == 303


def test_static_files_need_no_sign_in(portal):
    name = next(
        file.name for file in (resources.files("ftran.portal") / "static").iterdir() if file.is_file()
    )
    assert portal.client().get(f"/static/{name}").status_code == 200


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_schemathesis_finds_no_server_error(filled, monkeypatch):
    import schemathesis
    from hypothesis import HealthCheck, Phase, given, settings
    from hypothesis import strategies as st
    from schemathesis.checks import not_a_server_error
    from schemathesis.specs.openapi.checks import response_schema_conformance

    monkeypatch.setenv("no_proxy", "*")
    schema = schemathesis.openapi.from_dict(filled.api("viewer").get("/api/openapi.json").json())
    headers = {"Authorization": f"Bearer {filled.token('operator')}"}
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) == sum(rule.path.startswith("/api/") for rule, *_ in calls(filled)) - 1

    for operation in operations:
        modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

        @settings(
            max_examples=6,
            derandomize=True,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(st.one_of(modes), st.integers(0, 3))
        def check(case, real):
            # A made-up id or name would end at the first look-up.
            if real and case.path_parameters:
                case.path_parameters = {name: VALUES[name] for name in case.path_parameters}
            checks = [not_a_server_error, response_schema_conformance]
            case.call_and_validate(base_url=filled.url, headers=headers, checks=checks)

        check()
