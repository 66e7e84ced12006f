"""For each BBU template, the rows that are there before and a file. About one row in a hundred fails."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

ROW = pl.col("row")
CITIES = ["Rotterdam", "Mumbai", "Sao Paulo", "Copenhagen", "St. John's", "Long Beach", "Durban"]
LINK_ROWS = 20_000

Columns = dict[str, pl.Expr | str]


def _draw(salt: int, size: int) -> pl.Expr:
    return ROW.hash(salt) % size


def _pick(salt: int, *values: str) -> pl.Expr:
    return _draw(salt, len(values)).replace_strict(dict(enumerate(values)))


def _code(prefix: str, number: pl.Expr) -> pl.Expr:
    return prefix + number.cast(pl.String).str.zfill(9)


def _spoilt(good: pl.Expr | str, bad: pl.Expr | str | None, salt: int = 0, one_in: int = 100) -> pl.Expr:
    good, bad = (one if isinstance(one, pl.Expr) else pl.lit(one, pl.String) for one in (good, bad))
    return pl.when(_draw(salt, one_in) == 0).then(bad).otherwise(good)


def _each(prefix: str) -> pl.Expr:
    """Every code once, in no order."""
    return _code(prefix, ROW.shuffle(1))


def _address() -> Columns:
    return {
        "country_code": _spoilt(_pick(2, "NL", "IN", "BR", "DK", "US"), "Usa"),
        "city": _pick(4, *CITIES),
        "postal_code": _draw(5, 10**5),
        "region": _pick(6, "North", "South", "Capital"),
        "street_name": _pick(7, "Harbour Road", "Dock St.", "Kade, West"),
        "street_number": _draw(8, 999) + 1,
        "sub_area": pl.format("Zone {}", _draw(9, 40)),
        "apartment_or_floor": _draw(10, 20),
        "po_box_number": _draw(11, 9999),
        "district": _pick(12, "Port", "Old Town"),
    }


def _links(rows: int) -> Columns:
    linked = _draw(1, 10) < 3
    return {
        "customer_code": pl.when(linked).then(_code("C", _draw(14, max(rows // 10, 1)) + 1)),
        "action": pl.when(linked).then(pl.lit("LINK")),
    }


def _facilities(rows: int) -> Columns:
    name = pl.format("Depot {} & Co", _draw(3, 10**6))
    status = _pick(13, "A", "A", "A", "I")
    return {"facility_code": _each("F"), "name": name, **_address(), "status": status, **_links(rows)}


def _one_facility(_: int) -> Columns:
    facility: Columns = {"facility_code": "F000000001", "name": "Hub", "country_code": "NL", "status": "A"}
    return facility | {"city": "Rotterdam", "customer_code": _each("C"), "action": "LINK"}


def _names(_: int) -> Columns:
    return {"customer_code": _each("C"), "name": pl.format("Trader {} Ltd", _draw(3, 10**6)), **_address()}


def _numbers(_: int) -> Columns:
    is_tax = _draw(1, 2) == 0
    return {
        "customer_code": _each("C"),
        "kind": pl.when(is_tax).then(pl.lit("TAX")).otherwise(pl.lit("REF")),
        "number_type": pl.when(is_tax).then(pl.lit("VAT")).otherwise(pl.lit("DUNS")),
        "number": _spoilt(_code("", _draw(2, 10**9)), "12"),
        "country_code": _pick(3, "NL", "IN", "DK"),
        "action": "ADD",
    }


def _status(field: str, prefix: str) -> Callable[[int], Columns]:
    reason = _spoilt("Yearly review", None)
    return lambda _: {field: _each(prefix), "status": _pick(1, "S", "I"), "status_reason": reason}


def _contacts(rows: int) -> Columns:
    return {
        "contact_code": _each("P"),
        "last_name": _pick(2, "Accounts Desk", "Booking Desk", "Claims Desk"),
        "email": _spoilt(pl.format("desk{}@example.com", ROW), "desk"),
        "phone": _code("+45 ", _draw(3, 10**9)),
        "job_title": _pick(4, "Clerk", "Manager"),
        "department": _pick(5, "Finance", "Logistics"),
        "language_code": _pick(6, "EN", "NL", "PT"),
        **_links(rows),
    }


def _segments(_: int) -> Columns:
    segment = _spoilt(_pick(1, "KEY", "LARGE", "SMALL"), "HUGE")
    return {"customer_code": _each("C"), "segment_type": "VALUE", "segment": segment, "action": "ASSIGN"}


def _business_units(_: int) -> Columns:
    unit: Columns = {"brand": "MAIN", "cbu_id": pl.format("BU{}", _draw(1, 500)), "cbu_type": "SALES"}
    period: Columns = {"valid_from": "2026-01-01", "valid_through": _spoilt("2030-12-31", "2025-12-31")}
    return {"customer_code": _each("C"), **unit, **period}


def _relationships(_: int) -> Columns:
    """Groups of up to 100 customers, as random trees in no order. A spoilt row may close a cycle."""
    child = ROW.shuffle(1)
    place = (child - 1) % 100
    above = child - place + _draw(2, 10**6).cast(pl.Int64) % place.clip(1)
    parent = pl.when(place == 0).then(child + 1).otherwise(above)
    return {
        "parent_code": _code("C", parent),
        "child_code": _code("C", child),
        "relationship_type": _pick(3, "SUBSIDIARY", "BRANCH"),
        "valid_from": "2026-01-01",
    }


_EACH = "|| lpad(n::text, 9, '0')"
_SERIES = "FROM generate_series(1, %(rows)s) AS n"
CUSTOMERS = f"INSERT INTO mdm.customer SELECT 'C' {_EACH}, 'Old trader ' || n {_SERIES}"
ADDRESSES = f"INSERT INTO mdm.customer_address SELECT 'C' {_EACH}, 'DE', 'Hamburg', '20457' {_SERIES}"
CONTACTS = (
    "INSERT INTO mdm.contact (contact_code, last_name, email)"
    f" SELECT 'P' {_EACH}, 'Old Desk', n || '@example.com' {_SERIES}"
)
FACILITIES = (
    f"INSERT INTO mdm.facility SELECT 'F' {_EACH}, 'Old depot ' || n, 'DE', 'Hamburg', '20457', 'North',"
    f" 'Old Road', '1', 'Zone 1', '0', '1', 'Port', 'A' {_SERIES}"
)


@dataclass(frozen=True)
class Workload:
    request_type: str
    columns: Callable[[int], Columns]
    """By field, for a number of rows."""
    before: tuple[str, ...] = (CUSTOMERS,)
    rows: int | None = None


WORKLOADS = {
    one.request_type: one
    for one in (
        Workload("BLK_UPDATE_FACILITY", _facilities, (CUSTOMERS, FACILITIES)),
        Workload("BLK_UPDATE_NAME_ADDRESS", _names, (CUSTOMERS, ADDRESSES)),
        Workload("BLK_CUST_TAXNUM_REFNUM", _numbers),
        Workload("BLK_UPDATE_CUST_STATUS", _status("customer_code", "C")),
        Workload("BLK_CUST_CONTACT", _contacts, (CUSTOMERS, CONTACTS)),
        Workload("BLK_Contact_Life_Cycle_Status", _status("contact_code", "P"), (CONTACTS,)),
        Workload("BLK_CUST_SEG", _segments),
        Workload("BLK_CUST_CBU", _business_units),
        Workload("BLK_CUST_RELATIONSHIP", _relationships),
    )
} | {"ONE_FACILITY": Workload("BLK_UPDATE_FACILITY", _one_facility, (CUSTOMERS, FACILITIES), LINK_ROWS)}
