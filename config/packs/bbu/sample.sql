-- Fictional data to try the templates on. Safe to run again.

INSERT INTO mdm.customer (customer_code, name, status, status_reason) VALUES
    ('CUST001', 'Example Holdings', 'A', NULL),
    ('CUST002', 'Example Foods', 'A', NULL),
    ('CUST003', 'Example Freight', 'A', NULL),
    ('CUST004', 'Sample Textiles', 'A', NULL),
    ('CUST005', 'Placeholder Trading', 'I', 'Ceased trading')
ON CONFLICT DO NOTHING;

INSERT INTO mdm.customer_address (customer_code, country_code, city, postal_code, street_name, street_number) VALUES
    ('CUST001', 'DK', 'Copenhagen', '1000', 'Example Street', '1'),
    ('CUST002', 'NL', 'Rotterdam', '3000 AA', 'Example Quay', '2'),
    ('CUST003', 'US', 'Long Beach', '90800', 'Example Avenue', '3'),
    ('CUST004', 'IN', 'Mumbai', '400000', 'Sample Road', '4')
ON CONFLICT DO NOTHING;

INSERT INTO mdm.customer_tax_number (customer_code, number_type, country_code, number)
VALUES ('CUST001', 'VAT', 'DK', 'DK00000000') ON CONFLICT DO NOTHING;

INSERT INTO mdm.customer_reference_number (customer_code, number_type, number)
VALUES ('CUST001', 'DUNS', '000000001') ON CONFLICT DO NOTHING;

INSERT INTO mdm.customer_segment (customer_code, segment_type, segment)
VALUES ('CUST001', 'VALUE', 'KEY'), ('CUST002', 'INDUSTRY', 'FOOD') ON CONFLICT DO NOTHING;

INSERT INTO mdm.customer_business_unit (customer_code, brand, cbu_type, cbu_id, valid_from)
VALUES ('CUST001', 'MAIN', 'SALES', 'DK01', '2020-01-01') ON CONFLICT DO NOTHING;

INSERT INTO mdm.customer_relationship (parent_code, child_code, relationship_type, valid_from)
VALUES ('CUST001', 'CUST002', 'SUBSIDIARY', '2020-01-01') ON CONFLICT DO NOTHING;

INSERT INTO mdm.contact (contact_code, last_name, email, department, language_code) VALUES
    ('CONT001', 'Accounts Desk', 'accounts@example.com', 'Finance', 'EN'),
    ('CONT002', 'Booking Desk', 'bookings@example.com', 'Logistics', 'NL')
ON CONFLICT DO NOTHING;

INSERT INTO mdm.contact_customer (contact_code, customer_code)
VALUES ('CONT001', 'CUST001'), ('CONT002', 'CUST002') ON CONFLICT DO NOTHING;

INSERT INTO mdm.concern (concern_code, name) VALUES ('CONC001', 'Example Group') ON CONFLICT DO NOTHING;

INSERT INTO mdm.concern_member (concern_code, customer_code)
VALUES ('CONC001', 'CUST001'), ('CONC001', 'CUST002') ON CONFLICT DO NOTHING;

INSERT INTO mdm.facility (facility_code, name, country_code, city, postal_code, street_name, street_number) VALUES
    ('FAC001', 'Example Depot', 'NL', 'Rotterdam', '3000 AA', 'Example Quay', '10'),
    ('FAC002', 'Example Cold Store', 'DK', 'Aarhus', '8000', 'Example Street', '20'),
    ('FAC003', 'Sample Warehouse', 'IN', 'Mumbai', '400000', 'Sample Road', '30')
ON CONFLICT DO NOTHING;

INSERT INTO mdm.facility_customer (facility_code, customer_code)
VALUES ('FAC001', 'CUST002'), ('FAC003', 'CUST004') ON CONFLICT DO NOTHING;
