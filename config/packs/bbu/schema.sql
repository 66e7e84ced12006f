-- Customer master data. Safe to run again.
-- Codes are compared as bytes (COLLATE "C"), which is quick and the same on every server.
CREATE SCHEMA IF NOT EXISTS mdm;

-- Lists. The templates check new values against them, so a retired value can stay in old rows.

CREATE TABLE IF NOT EXISTS mdm.country (country_code text COLLATE "C" PRIMARY KEY, name text NOT NULL);
CREATE TABLE IF NOT EXISTS mdm.language (language_code text COLLATE "C" PRIMARY KEY, name text NOT NULL);
CREATE TABLE IF NOT EXISTS mdm.brand (brand text COLLATE "C" PRIMARY KEY, name text NOT NULL);

CREATE TABLE IF NOT EXISTS mdm.segment (
    segment_type text COLLATE "C",
    segment text COLLATE "C",
    PRIMARY KEY (segment_type, segment)
);

CREATE TABLE IF NOT EXISTS mdm.number_type (
    kind text COLLATE "C" CHECK (kind IN ('TAX', 'REF')),
    number_type text COLLATE "C",
    name text NOT NULL,
    pattern text NOT NULL CHECK (('' ~ pattern) IS NOT NULL),  -- refuses a pattern that does not compile
    expects text NOT NULL,
    PRIMARY KEY (kind, number_type)
);

-- Customers

CREATE TABLE IF NOT EXISTS mdm.customer (
    customer_code text COLLATE "C" PRIMARY KEY,
    name text NOT NULL,
    status text NOT NULL DEFAULT 'A' CHECK (status IN ('A', 'S', 'I')),
    status_reason text
) WITH (fillfactor = 90);

CREATE TABLE IF NOT EXISTS mdm.customer_address (
    customer_code text COLLATE "C" PRIMARY KEY REFERENCES mdm.customer,
    country_code text NOT NULL,
    city text,
    postal_code text,
    region text,
    street_name text,
    street_number text,
    sub_area text,
    apartment_or_floor text,
    po_box_number text,
    district text
) WITH (fillfactor = 90);

CREATE TABLE IF NOT EXISTS mdm.customer_tax_number (
    customer_code text COLLATE "C" REFERENCES mdm.customer,
    number_type text COLLATE "C",
    country_code text COLLATE "C",
    number text NOT NULL,
    PRIMARY KEY (customer_code, number_type, country_code)
);

CREATE TABLE IF NOT EXISTS mdm.customer_reference_number (
    customer_code text COLLATE "C" REFERENCES mdm.customer,
    number_type text COLLATE "C",
    country_code text,
    number text NOT NULL,
    PRIMARY KEY (customer_code, number_type)
);

CREATE TABLE IF NOT EXISTS mdm.customer_segment (
    customer_code text COLLATE "C" REFERENCES mdm.customer,
    segment_type text COLLATE "C",
    segment text NOT NULL,
    PRIMARY KEY (customer_code, segment_type)
);

-- A period includes both of its days. Without valid_through it has no end.
CREATE TABLE IF NOT EXISTS mdm.customer_business_unit (
    customer_code text COLLATE "C" REFERENCES mdm.customer,
    brand text COLLATE "C",
    cbu_type text COLLATE "C",
    cbu_id text NOT NULL,
    valid_from date,
    valid_through date CHECK (valid_through >= valid_from),
    PRIMARY KEY (customer_code, brand, cbu_type, valid_from)
);

CREATE TABLE IF NOT EXISTS mdm.customer_relationship (
    child_code text COLLATE "C" REFERENCES mdm.customer,
    parent_code text COLLATE "C" REFERENCES mdm.customer CHECK (parent_code <> child_code),
    relationship_type text COLLATE "C",
    valid_from date,
    valid_through date CHECK (valid_through >= valid_from),
    PRIMARY KEY (child_code, parent_code, relationship_type, valid_from)
);
CREATE INDEX IF NOT EXISTS customer_relationship_parent ON mdm.customer_relationship (parent_code);

-- Contacts

CREATE TABLE IF NOT EXISTS mdm.contact (
    contact_code text COLLATE "C" PRIMARY KEY,
    salutation text,
    first_name text,
    last_name text NOT NULL,
    email text,
    phone text,
    mobile text,
    job_title text,
    department text,
    language_code text,
    status text NOT NULL DEFAULT 'A' CHECK (status IN ('A', 'S', 'I')),
    status_reason text,
    CONSTRAINT contact_needs_email_phone_or_mobile CHECK (num_nonnulls(email, phone, mobile) > 0)
) WITH (fillfactor = 90);

CREATE TABLE IF NOT EXISTS mdm.contact_customer (
    contact_code text COLLATE "C" REFERENCES mdm.contact,
    customer_code text COLLATE "C" REFERENCES mdm.customer,
    PRIMARY KEY (contact_code, customer_code)
);
CREATE INDEX IF NOT EXISTS contact_customer_customer ON mdm.contact_customer (customer_code, contact_code);

-- Concerns: groups of customers under one owner

CREATE TABLE IF NOT EXISTS mdm.concern (
    concern_code text COLLATE "C" PRIMARY KEY,
    name text NOT NULL,
    status text NOT NULL DEFAULT 'A' CHECK (status IN ('A', 'I'))
);

CREATE TABLE IF NOT EXISTS mdm.concern_member (
    concern_code text COLLATE "C" REFERENCES mdm.concern,
    customer_code text COLLATE "C" UNIQUE REFERENCES mdm.customer,
    PRIMARY KEY (concern_code, customer_code)
);

-- Facilities

CREATE TABLE IF NOT EXISTS mdm.facility (
    facility_code text COLLATE "C" PRIMARY KEY WITH (fillfactor = 70),
    name text NOT NULL,
    country_code text NOT NULL,
    city text,
    postal_code text,
    region text,
    street_name text,
    street_number text,
    sub_area text,
    apartment_or_floor text,
    po_box_number text,
    district text,
    status text NOT NULL DEFAULT 'A' CHECK (status IN ('A', 'I'))
) WITH (fillfactor = 90);

-- What no two facilities may share, without case and spaces.
CREATE OR REPLACE FUNCTION mdm.place(name text, country text, city text, street text, number text)
RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN lower(replace(
    name || '|' || country || '|' || coalesce(city, '') || '|' || coalesce(street, '') || '|' || coalesce(number, ''),
    ' ', '') COLLATE "C");

CREATE UNIQUE INDEX IF NOT EXISTS facility_place
    ON mdm.facility ((mdm.place(name, country_code, city, street_name, street_number) COLLATE "C"));

CREATE TABLE IF NOT EXISTS mdm.facility_customer (
    facility_code text COLLATE "C" REFERENCES mdm.facility,
    customer_code text COLLATE "C" REFERENCES mdm.customer,
    PRIMARY KEY (facility_code, customer_code)
);
CREATE INDEX IF NOT EXISTS facility_customer_customer ON mdm.facility_customer (customer_code, facility_code);

-- The rows that BLK_UPDATE_FACILITY has applied from its latest file, to know a duplicate by.
-- Not master data: the next file clears it.
CREATE TABLE IF NOT EXISTS mdm.facility_row (
    file_id bigint NOT NULL,
    fingerprint bigint NOT NULL,
    sequence_number bigint NOT NULL,
    record_no integer NOT NULL,
    changed boolean NOT NULL,
    facility_code text COLLATE "C" NOT NULL
);
COMMENT ON TABLE mdm.facility_row IS 'ftran: scratch';  -- undo needs no history of it
-- Finds both a facility's last change (0) and a row that changed nothing (its fingerprint).
CREATE INDEX IF NOT EXISTS facility_row_of_facility
    ON mdm.facility_row (facility_code, file_id, (CASE WHEN changed THEN 0 ELSE fingerprint END), record_no);
