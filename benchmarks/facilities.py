"""A facilities workload: sixteen fields, keys in no order, one record in a hundred invalid.

Each record updates a row under a history trigger, and three in ten also link it to a customer.
"""

import polars as pl

from benchmarks.dice import ROW, Dice, digits

_ADDRESS = r"""[a-zA-Z0-9 .,:;$%&+*"'()/^\[\]\-]"""
_CODE = "^[A-Z0-9*-]{3,11}$"


def _address(name: str, longest: int, shortest: int = 1) -> str:
    return f"{{ name = '{name}', pattern = '''^{_ADDRESS}{{{shortest},{longest}}}$''' }}"


REQUEST_TYPE = f"""
key = ["code"]
file = {{ format = "csv" }}
fields = [
  {{ name = "sequence_number", required = true, type = "integer" }},
  {{ name = "code", required = true, pattern = "{_CODE}" }},
  {{ name = "name", required = true, pattern = "^[a-zA-Z0-9 ,*'/()&+-]{{3,128}}$" }},
  {{ name = "country", required = true, pattern = "^[A-Z]{{2}}$" }},
  {_address("city", 100, shortest=2)},
  {{ name = "postal_code", max_length = 20 }},
  {_address("region", 100)},
  {_address("street", 36)},
  {_address("street_number", 10)},
  {_address("sub_area", 36)},
  {_address("floor", 36)},
  {_address("po_box", 10)},
  {_address("district", 36)},
  {{ name = "status", required = true, values = ["A", "I"] }},
  {{ name = "customer_code", pattern = "{_CODE}" }},
  {{ name = "action", values = ["LINK", "DELINK"] }},
]
services = [
  {{ kind = "update", table = "facility", match = ["code"] }},
  {{ kind = "insert", table = "customer_facility", when = "action = 'LINK'", on_existing = "skip" }},
]
"""


def tables(rows: int) -> str:
    return f"""
CREATE TABLE facility AS
SELECT 'F' || lpad(n::text, 9, '0') AS code, 'Old depot ' || n AS name, 'DE' AS country, 'Hamburg' AS city,
       '20457' AS postal_code, 'North' AS region, 'Old Road' AS street, '1' AS street_number,
       'Zone 1' AS sub_area, '0' AS floor, '1' AS po_box, 'Port' AS district, 'A' AS status
  FROM generate_series(1, {rows}) AS n;
ALTER TABLE facility
  ADD PRIMARY KEY (code), ALTER name SET NOT NULL, ALTER country SET NOT NULL, ALTER status SET NOT NULL;
CREATE TABLE customer_facility (code text, customer_code text, PRIMARY KEY (code, customer_code));
CREATE TABLE facility_history (LIKE facility, changed_at timestamptz DEFAULT now());
CREATE FUNCTION save_old_rows() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO public.facility_history TABLE old_rows; RETURN NULL; END';
CREATE TRIGGER save_old_rows AFTER UPDATE ON facility REFERENCING OLD TABLE AS old_rows
    EXECUTE FUNCTION save_old_rows()"""


def records(rows: int, seed: int) -> pl.DataFrame:
    dice = Dice(seed)
    country, linked = dice.pick(1, "NL", "IN", "BR", "DK", "US"), dice.draw(2, 10) < 3
    return pl.select(row=pl.int_range(1, rows + 1)).select(
        sequence_number=digits(ROW),
        code="F" + digits(ROW.shuffle(seed), 9),
        name="Depot " + digits(dice.draw(3, 10**6)) + " & Co",
        country=pl.when(dice.draw(0, 100) == 0).then(pl.lit("Usa")).otherwise(country),
        city=dice.pick(4, "Antwerp", "Chennai", "Rio Grande", "Gothenburg", "St. Helier", "Singapore"),
        postal_code=digits(dice.draw(5, 10**5), 5),
        region=dice.pick(6, "North", "South", "Central"),
        street=dice.pick(7, "Harbour Lane", "Mill St.", "Quay, East"),
        street_number=digits(dice.draw(8, 999) + 1),
        sub_area="Zone " + digits(dice.draw(9, 40)),
        floor=digits(dice.draw(10, 20)),
        po_box=digits(dice.draw(11, 9999)),
        district=dice.pick(12, "Port", "New Town"),
        status=dice.pick(13, "A", "A", "A", "I"),
        customer_code=pl.when(linked).then("C" + digits(dice.draw(14, 10**5), 7)),
        action=pl.when(linked).then(pl.lit("LINK")),
    )
