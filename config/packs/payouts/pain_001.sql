-- A PmtInf for each day.
WITH sent AS (
    UPDATE payout SET sent_in = (SELECT sequence FROM ftran.this_export)
     WHERE scheme = 'SEPA' AND sent_in IS NULL
    RETURNING *)
SELECT 'PAYOUTS-' || sequence AS message_id, date_trunc('second', made_at) AS created_at, payer.name AS initiator,

       'PAYOUTS-' || sequence || to_char(due_on, '-YYYYMMDD') AS payment_information_id, due_on AS execution_date,
       payer.name AS debtor_name, payer.account AS debtor_account, payer.bank AS debtor_bic,

       payout_id AS end_to_end_id, amount, sent.bank AS creditor_bic, sent.name AS creditor_name,
       sent.account AS creditor_account, remittance
  FROM sent JOIN payer USING (scheme), ftran.this_export
 ORDER BY due_on, payout_id
