-- By hand, in one transaction. The file comes on standard input, and is checked as it is staged.
-- Lengths are tested apart, since PostgreSQL is slow at a pattern with a long bounded repeat.
CREATE FUNCTION pg_temp.is_no_address(value text, longest integer) RETURNS boolean IMMUTABLE
    RETURN length(value) > longest OR value ~ $$[^a-zA-Z0-9 .,:;$%&+*"'()/^\[\]\-]$$;

CREATE TEMP TABLE incoming (
    sequence_number text, code text, name text, country text, city text, postal_code text, region text,
    street text, street_number text, sub_area text, floor text, po_box text, district text, status text,
    customer_code text, action text,
    record_no integer GENERATED ALWAYS AS IDENTITY (CACHE 10000),
    error_field text GENERATED ALWAYS AS (CASE
        WHEN coalesce(sequence_number, '') !~ '^-?[0-9]+$' THEN 'sequence_number'
        WHEN coalesce(code, '') !~ '^[A-Z0-9*-]{3,11}$' THEN 'code'
        WHEN coalesce(length(name), 0) NOT BETWEEN 3 AND 128 OR name ~ '[^a-zA-Z0-9 ,*''/()&+-]' THEN 'name'
        WHEN coalesce(country, '') !~ '^[A-Z]{2}$' THEN 'country'
        WHEN length(city) < 2 OR pg_temp.is_no_address(city, 100) THEN 'city'
        WHEN length(postal_code) > 20 THEN 'postal_code'
        WHEN pg_temp.is_no_address(region, 100) THEN 'region'
        WHEN pg_temp.is_no_address(street, 36) THEN 'street'
        WHEN pg_temp.is_no_address(street_number, 10) THEN 'street_number'
        WHEN pg_temp.is_no_address(sub_area, 36) THEN 'sub_area'
        WHEN pg_temp.is_no_address(floor, 36) THEN 'floor'
        WHEN pg_temp.is_no_address(po_box, 10) THEN 'po_box'
        WHEN pg_temp.is_no_address(district, 36) THEN 'district'
        WHEN coalesce(status, '') NOT IN ('A', 'I') THEN 'status'
        WHEN customer_code !~ '^[A-Z0-9*-]{3,11}$' THEN 'customer_code'
        WHEN action NOT IN ('LINK', 'DELINK') THEN 'action'
    END) STORED
);
\copy incoming (sequence_number, code, name, country, city, postal_code, region, street, street_number, sub_area, floor, po_box, district, status, customer_code, action) FROM pstdin (FORMAT csv, HEADER)
ANALYZE incoming (code, action, error_field);

UPDATE facility
   SET name = i.name, country = i.country, city = i.city, postal_code = i.postal_code, region = i.region,
       street = i.street, street_number = i.street_number, sub_area = i.sub_area, floor = i.floor,
       po_box = i.po_box, district = i.district, status = i.status
  FROM incoming AS i WHERE i.code = facility.code AND i.error_field IS NULL;

INSERT INTO customer_facility
SELECT code, customer_code FROM incoming WHERE action = 'LINK' AND error_field IS NULL
    ON CONFLICT DO NOTHING;

INSERT INTO outcome
SELECT 1, record_no, CASE WHEN error_field IS NULL THEN 'PROCESSED' ELSE 'ERROR' END,
       to_json(ARRAY[sequence_number, code, name, country, city, postal_code, region, street, street_number,
                     sub_area, floor, po_box, district, status, customer_code, action]), error_field
  FROM incoming;
