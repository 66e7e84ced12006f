-- By hand, in one transaction. The file comes on standard input, and is checked as it is staged.
CREATE TEMP TABLE incoming (
    payment_id text, account text, payer text, amount text, currency text, value_date text,
    reference text, method text,
    record_no integer GENERATED ALWAYS AS IDENTITY (CACHE 10000),
    error_field text GENERATED ALWAYS AS (CASE
        WHEN coalesce(payment_id, '') !~ '^P[0-9]{11}$' THEN 'payment_id'
        WHEN coalesce(account, '') !~ '^[0-9]{10}$' THEN 'account'
        WHEN payer IS NULL OR length(payer) > 70 THEN 'payer'
        WHEN coalesce(amount, '') !~ '^-?[0-9]+(?:\.[0-9]+)?$' THEN 'amount'
        WHEN coalesce(currency, '') !~ '^[A-Z]{3}$' THEN 'currency'
        WHEN coalesce(value_date, '') !~ '^[0-9]{4}-[0-9]{2}-[0-9]{2}$' THEN 'value_date'
        WHEN length(reference) > 35 THEN 'reference'
        WHEN coalesce(method, '') NOT IN ('ACH', 'WIRE', 'CARD') THEN 'method'
    END) STORED
);
\copy incoming (payment_id, account, payer, amount, currency, value_date, reference, method) FROM pstdin (FORMAT csv, HEADER)

INSERT INTO payment
SELECT payment_id, account, payer, amount::numeric, currency, value_date::date, reference, method
  FROM incoming WHERE error_field IS NULL;

INSERT INTO outcome
SELECT 1, record_no, CASE WHEN error_field IS NULL THEN 'PROCESSED' ELSE 'ERROR' END,
       to_json(ARRAY[payment_id, account, payer, amount, currency, value_date, reference, method]), error_field
  FROM incoming;
