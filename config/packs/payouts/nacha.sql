-- A batch of credits for each day.
WITH sent AS (
    UPDATE payout SET sent_in = (SELECT sequence FROM ftran.this_export)
     WHERE scheme = 'ACH' AND sent_in IS NULL
    RETURNING *, to_char(payout_id % 10000000, 'FM0000000') AS entry_number)
SELECT ' ' || payer.bank AS destination, payer.account AS origin, upper(payer.bank_name) AS destination_name,
       upper(payer.name) AS origin_name, made_at::date AS created_on, to_char(made_at, 'HH24MI') AS created_at,
       -- It tells one day's files apart.
       substr('ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789', (sequence - 1)::integer % 36 + 1, 1) AS file_id_modifier,

       payer.name AS company_name, payer.account AS company_id, due_on AS effective_date,
       left(payer.bank, 8) AS originating_bank, dense_rank() OVER (ORDER BY due_on) AS batch_number,

       sent.bank AS routing_number, sent.account, amount, payout_id AS receiver_id, sent.name AS receiver_name,
       (remittance IS NOT NULL)::integer AS has_addendum, left(payer.bank, 8) || entry_number AS trace_number,
       remittance, CASE WHEN remittance IS NOT NULL THEN entry_number END AS entry_number
  FROM sent JOIN payer USING (scheme), ftran.this_export
 ORDER BY due_on, trace_number
