-- Lists to start from. Each is filled only while it is empty, so your own edits stay.

INSERT INTO mdm.brand (brand, name)
SELECT 'MAIN', 'The main brand' WHERE NOT EXISTS (SELECT FROM mdm.brand);

INSERT INTO mdm.segment (segment_type, segment)
SELECT segment_type, unnest(segments) FROM (VALUES
    ('VALUE', ARRAY['KEY', 'LARGE', 'MEDIUM', 'SMALL']),
    ('INDUSTRY', ARRAY['AUTOMOTIVE', 'CHEMICALS', 'FOOD', 'LOGISTICS', 'RETAIL', 'TECHNOLOGY']),
    ('SERVICE', ARRAY['DEDICATED', 'STANDARD', 'SELF_SERVICE'])
) AS list (segment_type, segments) WHERE NOT EXISTS (SELECT FROM mdm.segment);

INSERT INTO mdm.number_type (kind, number_type, name, pattern, expects)
SELECT * FROM (VALUES
    ('TAX', 'VAT', 'Value added tax number', '^[A-Z0-9+*]{4,15}$', 'capital letters, digits, + and *; 4 to 15'),
    ('TAX', 'GST', 'Goods and services tax number', '^[A-Z0-9]{8,15}$', 'capital letters and digits; 8 to 15'),
    ('TAX', 'EIN', 'Employer identification number', '^[0-9]{2}-[0-9]{7}$', '2 digits, - and 7 digits'),
    ('TAX', 'TIN', 'Other taxpayer number', '^[A-Z0-9./-]{4,20}$', 'capital letters, digits, ., / and -; 4 to 20'),
    ('REF', 'DUNS', 'D-U-N-S number', '^[0-9]{9}$', '9 digits'),
    ('REF', 'LEI', 'Legal entity identifier', '^[A-Z0-9]{18}[0-9]{2}$', '18 capital letters or digits, then 2 digits'),
    ('REF', 'EORI', 'Customs registration number', '^[A-Z]{2}[A-Z0-9]{1,15}$',
     '2 capital letters, then 1 to 15 capital letters or digits'),
    ('REF', 'REGISTRY', 'Company register number', '^[A-Z0-9 ./-]{2,30}$',
     'capital letters, digits, spaces, ., / and -; 2 to 30')
) AS list WHERE NOT EXISTS (SELECT FROM mdm.number_type);
