-- For the status of a customer and of a contact.
SELECT record_no, 'a reason is required for the status ' || status, 'status_reason'
  FROM records
 WHERE status <> 'A' AND status_reason IS NULL
UNION ALL
SELECT record_no, 'this column does not take #CLEAR: an empty one removes the last reason', 'status_reason'
  FROM records
 WHERE upper(status_reason COLLATE "C") = '#CLEAR'
