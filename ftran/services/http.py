"""The service `http`: posts records as JSON or XML, with retries, and reads a result for each."""

import base64
import logging
import os
import random
import re
import string
import time
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any, Literal, Protocol

import httpx
import msgspec
import polars as pl
from lxml import etree

from ftran.backoff import backoff
from ftran.config import toml
from ftran.config.home import Home
from ftran.config.request_type import RequestType
from ftran.config.toml import Mistake, nearest
from ftran.config.type_spec import CHILD_NO, Service, child_of
from ftran.errors import Code, FtranError, RecordCode
from ftran.records import children, failures
from ftran.records.columns import LINE, RECORD_NO
from ftran.services import staging
from ftran.services.http_client import (
    Client,
    NoAnswerError,
    RefusedError,
    UntrustedError,
    require_protected,
    require_success,
    usable_url,
)
from ftran.services.plan import Plan
from ftran.services.stages import Applied, Stage, digest, post_keys
from ftran.store.database import Connection
from ftran.store.files import File

_FIRST_WAIT_SECONDS = 0.5
_MAX_WAIT_SECONDS = 60
_DOWN_AFTER_POSTS = 3
_LEFT_ALONE_SECONDS = 60
_HINTS = {
    401: "Check the service's token_file or token_env, and its username.",
    403: "Have the endpoint's owner give these credentials the right to post.",
    407: "Give the proxy's user and password in its variable: http://user:password@host:port.",
    413: "Raise the endpoint's limit, or lower unit_records so that posts are smaller.",
}

_EACH = "ftran-each"
_KEY = "idempotency_key"
_NOT_IN_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]"

_CAUSES = {
    "ERROR": (RecordCode.SERVICE_REFUSED, "was refused by"),
    "RETRY": (RecordCode.PASSING_FAULT, "met a passing fault in"),
}
"""SKIPPED is no failure: the endpoint has the record, perhaps from a post whose answer was lost."""


class _Result(msgspec.Struct, frozen=True):
    status: Literal["PROCESSED", "SKIPPED", "ERROR", "RETRY"]
    error_field: str | None = None
    error_message: str | None = None


class _Body(Protocol):
    """What a post holds and what its answer must: the Ingest API's JSON, or XML."""

    media_type: str

    def unfit(self, records: pl.DataFrame) -> pl.DataFrame:
        """As failures, the records with a value that it cannot carry."""

    def write(self, records: pl.DataFrame, keys: list[str]) -> bytes: ...

    def read(self, answer: bytes) -> list[_Result] | None:
        """None where the answer is not of the agreed form."""


class HttpStage(Stage):
    most_records = 1000

    def __init__(self, plan: Plan, service: Service, home: Home, file: File) -> None:
        self._service = service
        self._names = plan.request_type.value_names
        self._body = _body_of(plan.request_type, service)
        self._endpoint = None if home.is_scratch else _Endpoint(service, home, self._body.media_type)
        self._file = file
        self._accepted: set[int] = set()

    def apply(
        self, connection: Connection, records: pl.DataFrame, starts: Sequence[int], *, check_deferred: bool
    ) -> Applied:
        taken = staging.taken_by(connection, records, self._service.when).sort(RECORD_NO)
        # After a refusal, the earlier services run again for the rest, which the endpoint already has.
        self._accepted &= set(taken[RECORD_NO])
        unsent = taken.filter(~pl.col(RECORD_NO).is_in(self._accepted))
        if unsent.is_empty():
            return Applied(failures.NONE)
        unfit = self._body.unfit(unsent)
        # Nothing is posted while the earlier services have yet to run again without these.
        return Applied(unfit if unfit.height else self._post(connection, unsent))

    def close(self) -> None:
        if self._endpoint:
            self._endpoint.close()

    def _post(self, connection: Connection, records: pl.DataFrame) -> pl.DataFrame:
        if self._endpoint is None:
            return failures.NONE
        try:
            self._endpoint.require_up()
            keys = post_keys(connection, self._file, records[RECORD_NO].to_list())
            content = self._body.write(records, keys)
            results = self._endpoint.post(
                content, digest("".join(keys).encode() + content), self._body.read, records.height
            )
        except NoAnswerError as fault:
            message = f"got no result from {self._service.label}: {fault}"
            return failures.of(records, RecordCode.PASSING_FAULT, message)
        causes = []
        for number, result in zip(records[RECORD_NO], results, strict=True):
            if result.status in _CAUSES:
                causes.append(self._cause(number, result))
            else:
                self._accepted.add(number)
        return pl.DataFrame(causes, schema=failures.SCHEMA, orient="row")

    def _cause(self, number: int, result: _Result) -> tuple[int | str | None, ...]:
        """The endpoint's own words may quote the record, so they are only ever the detail."""
        code, words = _CAUSES[result.status]
        field = result.error_field if result.error_field in self._names else None
        detail = ": ".join(filter(None, [None if field else result.error_field, result.error_message]))
        return number, field, code.value, f"{words} {self._service.label}", None, detail or None


def check_offline(request_type: RequestType, service: Service) -> None:
    _url_of(service)
    _body_of(request_type, service)


def _body_of(request_type: RequestType, service: Service) -> _Body:
    """Raises INVALID_CONFIG for a mistake in the template."""
    if service.template is None:
        return _JsonBody(request_type)
    return _XmlBody(service.template, request_type)


_Read = Callable[[bytes], list[_Result] | None]

log = logging.getLogger("ftran")


class _Endpoint:
    """Gets a post to its endpoint, with backoff, and knows when to stop trying."""

    def __init__(self, service: Service, home: Home, media_type: str) -> None:
        self._service = service
        self._headers = {"Content-Type": media_type, "Accept": media_type} | _authorization(service, home)
        self._client = Client(home, service, _url_of(service), service.timeout_seconds)
        self._failed_posts = 0
        self._down_until = 0.0

    def close(self) -> None:
        self._client.close()

    def require_up(self) -> None:
        if time.monotonic() < self._down_until:
            raise NoAnswerError("it was down, so the record was not posted")

    def post(self, content: bytes, key: str, read: _Read, count: int) -> list[_Result]:
        """Once a post has used up its attempts, later ones get one each, until one is answered."""
        attempts = 1 if self._failed_posts else self._service.attempts
        attempt = 0
        while True:
            attempt += 1
            try:
                results = read(self._exchange(content, key))
                if results is None or len(results) != count:
                    raise NoAnswerError("its answer does not hold one result for each record")
            except NoAnswerError as fault:
                log.warning("%s, attempt %d of %d: %s.", self._service.label, attempt, attempts, fault)
                if attempt == attempts:
                    self._note_failure(fault)
                    raise
                time.sleep(wait_seconds(attempt, fault.retry_after))
            else:
                self._failed_posts = 0
                return results

    def _note_failure(self, fault: NoAnswerError) -> None:
        self._failed_posts += 1
        rest = _LEFT_ALONE_SECONDS if self._failed_posts >= _DOWN_AFTER_POSTS else fault.retry_after
        self._down_until = time.monotonic() + min(rest, _LEFT_ALONE_SECONDS)

    def _exchange(self, content: bytes, key: str) -> bytes:
        label = self._service.label
        try:
            with self._client.request("POST", content, self._headers | {"Idempotency-Key": key}) as response:
                require_success(response)
                return self._client.body_of(response)
        except UntrustedError as reason:
            raise FtranError(
                Code.SETUP_FAULT,
                f"The certificate of {label} was refused: {reason}.",
                "Check the url. For a private authority, name its certificate in ca_file.",
            ) from None
        except RefusedError as refusal:
            hint = _HINTS.get(refusal.status, "Check the service's url, and its template if it has one.")
            if refusal.status < 400:
                hint = "Redirects are not followed: give the final address as the url."
            raise FtranError(Code.SETUP_FAULT, f"{label} {refusal}.", hint) from None


def wait_seconds(attempt: int, asked: float) -> float:
    """With jitter, so that threads which failed together do not come back together."""
    wait = backoff(attempt, _FIRST_WAIT_SECONDS, _MAX_WAIT_SECONDS)
    return min(max(random.uniform(wait / 2, wait), asked), _MAX_WAIT_SECONDS)


def _url_of(service: Service) -> httpx.URL:
    if not (url := usable_url(str(service.url))):
        raise _mistake("has a url that is not valid", "Write it as https://host:port/path.")
    if url.userinfo:
        raise _mistake("has credentials in its url", "Use username, with token_file or token_env.")
    if (service.token_file or service.token_env) and not service.allow_plain_http:
        require_protected(url, "The http service would send its token")
    return url


def _authorization(service: Service, home: Home) -> dict[str, str]:
    """No message quotes a secret."""
    if service.token_file and service.token_env:
        raise _mistake("has both token_file and token_env", "Keep one.")
    source = service.token_file or service.token_env
    if not source:
        if service.username:
            raise _mistake("has a username and no password", "Give it in token_file or token_env.")
        return {}
    secret = home.secret(source) if service.token_file else os.environ.get(source, "")
    if not secret:
        raise _mistake(f"finds no secret in {source}", "Put the token or the password there.")
    if service.username:
        pair = f"{service.username}:{secret}".encode(errors="surrogateescape")
        return {"Authorization": f"Basic {base64.b64encode(pair).decode()}"}
    if not re.fullmatch(r"[!-~]+", secret.strip()):
        raise _mistake(f"finds more than a token in {source}", "Give it alone, without the word Bearer.")
    return {"Authorization": f"Bearer {secret.strip()}"}


def _mistake(problem: str, hint: str) -> FtranError:
    return FtranError(Code.INVALID_CONFIG, f"The http service {problem}.", hint)


class _Answer(msgspec.Struct):
    results: list[_Result]


class _JsonBody:
    media_type = "application/json"

    def __init__(self, request_type: RequestType) -> None:
        self._children = request_type.children
        self._names = [field.name for field in request_type.fields] + [one.name for one in self._children]

    def unfit(self, records: pl.DataFrame) -> pl.DataFrame:
        return failures.NONE

    def write(self, records: pl.DataFrame, keys: list[str]) -> bytes:
        values = children.with_lists(records.select(self._names), self._children)
        return msgspec.json.encode({"records": values.to_dicts(), "idempotency_keys": keys})

    def read(self, answer: bytes) -> list[_Result] | None:
        try:
            return msgspec.json.decode(answer, type=_Answer).results
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return None


class _Text(string.Template):
    idpattern = r"[^\W\d]\w*"  # A field's name may have letters beyond ASCII.


class _XmlBody:
    """Values go into the template's tree rather than its text, so they cannot become markup."""

    media_type = "application/xml"

    def __init__(self, file_name: str, request_type: RequestType) -> None:
        with toml.naming(f"request_types/{file_name}"):
            self._root = _template_tree(request_type.source.files[file_name])
            (record,) = _marked(self._root)
            bare = deepcopy(record)
            used = set()
            for element in _marked(bare):
                used |= _names_in(element, request_type, element.get(_EACH))
                element.clear(keep_tail=True)
            used |= _names_in(bare, request_type, None)
            if _KEY not in used or _KEY in request_type.value_names:
                raise Mistake(
                    f"the record needs ${{{_KEY}}}, and no field may have that name.",
                    "A post can be repeated: the key is how the endpoint knows a record that it has.",
                )
            if _placeholders(self._filled([])):
                raise Mistake(f"a placeholder is outside the element with {_EACH}.", "Write $$ for a $.")
        self._used = [field.name for field in request_type.every_field if field.name in used]
        self._children = [request_type.child(name) for name in {one.attrib[_EACH] for one in _marked(record)}]

    def unfit(self, records: pl.DataFrame) -> pl.DataFrame:
        found = []
        for name in self._used:
            rows, message = records, pl.lit("holds a control character, which XML cannot carry")
            if each := child_of(name):
                rows = children.exploded(records, each, RECORD_NO)
                message += children.place(pl.col(children.CHILD_NO), pl.col(LINE))
            rows = rows.filter(pl.col(name).str.contains(_NOT_IN_XML)).unique(RECORD_NO, keep="first")
            found.append(failures.of(rows, RecordCode.DOES_NOT_FIT, message, field=pl.lit(name)))
        return failures.joined(found)

    def write(self, records: pl.DataFrame, keys: list[str]) -> bytes:
        names = [name for name in self._used if not child_of(name)] + [one.name for one in self._children]
        rows = records.select(*names, pl.Series(_KEY, keys), record_no=pl.col(RECORD_NO).cast(pl.String))
        return etree.tostring(self._filled(rows.to_dicts(), {}), encoding="utf-8", xml_declaration=True)

    def read(self, answer: bytes) -> list[_Result] | None:
        try:
            root = etree.fromstring(answer, etree.XMLParser(resolve_entities=False, remove_comments=True))
            found = [
                {name: _child_text(result, name) for name in _Result.__struct_fields__}
                for result in root.iter("{*}result")
            ]
            return None if root.getroottree().docinfo.doctype else msgspec.convert(found, list[_Result])
        except (etree.XMLSyntaxError, msgspec.ValidationError):
            return None

    def _filled(self, rows: list[dict[str, Any]], around: dict[str, Any] | None = None) -> etree._Element:
        """With `around`, the text outside the records is filled too, which turns its $$ into $."""
        root = deepcopy(self._root)
        (mark,) = _marked(root)
        model = _taken_out(mark)
        if around is not None:
            _fill(root, around)
        for row in rows:
            record = deepcopy(model)
            inner = [(one, one.attrib[_EACH], _taken_out(one)) for one in _marked(record)]
            mark.addprevious(_fill(record, row))
            for place, name, of_child in inner:
                for number, child in enumerate(row[name], 1):
                    place.addprevious(_fill(deepcopy(of_child), row | child | {CHILD_NO: str(number)}))
        etree.strip_elements(root, _EACH, with_tail=False)
        return root


def _taken_out(mark: etree._Element) -> etree._Element:
    """A copy of an element that is to be repeated. The element stays, empty, to show the place."""
    model = deepcopy(mark)
    del model.attrib[_EACH]
    model.tail = None
    mark.clear(keep_tail=True)
    mark.tag = _EACH
    return model


def _names_in(element: etree._Element, request_type: RequestType, each: str | None) -> set[str]:
    """The fields that its placeholders stand for."""
    kinds = [child.name for child in request_type.children]
    if each is not None and (each not in kinds or _marked(element)):
        raise Mistake(
            f"exactly one element below the root must have {_EACH}, besides those for children.",
            f'Inside the record, {_EACH}="name" repeats an element for each of its children of that name.',
        )
    seen = request_type.names_for(each) | {_KEY: _KEY, "record_no": "record_no"}
    for name in sorted(_placeholders(element) - seen.keys()):
        raise Mistake(f"${{{name}}} is no field.", nearest(name, seen))
    return {seen[name] for name in _placeholders(element)}


def _template_tree(template: str) -> etree._Element:
    parser = etree.XMLParser(encoding="utf-8", resolve_entities=False, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(template.encode(), parser)
    except etree.XMLSyntaxError as error:
        raise Mistake(
            f"it is not well-formed XML: {error.msg}.", "Correct that line of the template."
        ) from None
    if root.getroottree().docinfo.doctype:
        raise Mistake("it has a DOCTYPE.", "Remove it, and write its entities out.")
    if len(_marked(root)) != 1 or _EACH in root.attrib:
        raise Mistake(
            f"exactly one element below the root must have the attribute {_EACH}.",
            f'Add {_EACH}="record" to the element that is repeated for each record.',
        )
    if not all(_Text(text).is_valid() for text in _texts(root)):
        raise Mistake("it has a $ that starts no placeholder.", "Write ${field}, or $$ for a $.")
    return root


def _marked(top: etree._Element) -> list[etree._Element]:
    """The outermost elements below it that are to be repeated."""
    return [
        one
        for inner in top.iterchildren("*")
        for one in ([inner] if _EACH in inner.attrib else _marked(inner))
    ]


def _texts(top: etree._Element) -> Iterator[str]:
    yield from top.itertext()
    for element in top.iter("*"):
        yield from element.attrib.values()


def _placeholders(top: etree._Element) -> set[str]:
    return {name for text in _texts(top) for name in _Text(text).get_identifiers()}


def _fill(top: etree._Element, row: dict[str, Any]) -> etree._Element:
    values = {name: value or "" for name, value in row.items()}
    for element in top.iter("*"):
        element.text = element.text and _Text(element.text).substitute(values)
        element.tail = element.tail and _Text(element.tail).substitute(values)
        for name, text in element.items():
            element.set(name, _Text(text).substitute(values))
    return top


def _child_text(result: etree._Element, name: str) -> str | None:
    return (result.findtext(f"{{*}}{name}") or "").strip() or None
