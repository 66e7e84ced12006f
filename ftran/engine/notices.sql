-- name: failed_records
-- How many there are, how many ran out of retries, and a mark that differs for another set of them.
SELECT count(*), count(*) FILTER (WHERE status = 'RETRYLIMITEXCEED'),
       sum(hashtext(record_no || ' ' || retry_count))
  FROM ftran.file_request_detail
 WHERE file_id = %(file_id)s AND status <> 'PROCESSED' AND status = ANY(%(statuses)s::ftran.record_status[])

-- name: files_to_review
-- Closed files with failed records, of a batch that has not ended: this one, or one that was killed.
SELECT f.file_id
  FROM ftran.batch_run AS b JOIN ftran.file_request AS f USING (batch_id)
 WHERE b.request_type = %(request_type)s AND b.status = 'RUNNING' AND b.parameters ->> 'command' = 'process'
   AND f.closed_at IS NOT NULL AND f.failed > 0 AND f.purged_at IS NULL

-- name: fault_seen
INSERT INTO ftran.lasting_fault AS fault (scope, code) VALUES (%(scope)s, %(code)s)
    ON CONFLICT (scope, code) DO UPDATE SET since = fault.since
RETURNING since, extract(epoch FROM clock_timestamp() - since)

-- name: faults_passed
DELETE FROM ftran.lasting_fault WHERE scope = %(scope)s

-- name: earlier_columns
-- No rows once one earlier file has all of the names, which spares the usual file a walk through all others.
WITH earlier AS NOT MATERIALIZED (
    SELECT column_names FROM ftran.file_request
     WHERE request_type = %(request_type)s AND status = 'COMPLETE' AND closed_at IS NOT NULL
       AND file_id <> %(file_id)s AND column_names IS NOT NULL
)
SELECT DISTINCT column_names FROM earlier
 WHERE NOT EXISTS (SELECT FROM earlier WHERE column_names ?& %(names)s::text[])
