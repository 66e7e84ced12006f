-- Made-up parties, with numbers whose check digits are right.
INSERT INTO payer VALUES
    ('ACH', 'Example Inc', '1234567890', '123456780', 'Example Bank'),
    ('SEPA', 'Example GmbH', 'DE89370400440532013000', 'EXAMDEFFXXX', NULL)
    ON CONFLICT DO NOTHING;

INSERT INTO payout (scheme, name, account, bank, amount, due_on, remittance)
SELECT scheme, name, account, bank, amount, current_date + days, remittance
  FROM (VALUES
        ('ACH', 'Sample Supplies', '000123456', '987654320', 1250.00, 1, 'Invoice 1001'),
        ('ACH', 'Sample Freight', '77001', '123456780', 19.99, 1, NULL),
        ('ACH', 'Sample Tools', '4455667788', '987654320', 300.50, 2, NULL),
        ('SEPA', 'Muster & Partner', 'NL91ABNA0417164300', NULL, 1250.00, 1, 'Invoice 2001'),
        ('SEPA', 'Exemple SARL', 'FR1420041010050500013M02606', 'EXAMFRPPXXX', 19.99, 1, NULL),
        ('SEPA', 'Ejemplo SL', 'ES9121000418450200051332', NULL, 300.50, 2, NULL)
       ) AS sample (scheme, name, account, bank, amount, days, remittance)
 WHERE NOT EXISTS (SELECT FROM payout);
