-- A file that was refused has no records. The LEFT JOIN then gives one row, for the header alone.
SELECT f.file_name AS answered_file, coalesce(f.error_code, f.status) AS outcome,
       r.record_no AS record_no_in_file, r.request ->> 'payment_id' AS payment_id,
       r.status AS result, r.error_message AS reason
  FROM ftran.this_export
  JOIN ftran.file_request AS f USING (file_id)
  LEFT JOIN ftran.file_request_record AS r ON r.file_id = (SELECT file_id FROM ftran.this_export)
 ORDER BY r.record_no
