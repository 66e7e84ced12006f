-- Finding the earlier files that a new one may repeat, however many years of them there are.
CREATE INDEX file_request_by_fields ON ftran.file_request (request_type, compared_by, file_id)
    WHERE compared_by IS NOT NULL AND start_tick IS NOT NULL AND feed IS DISTINCT FROM 'ingest';
CREATE INDEX file_request_purged_by_ids ON ftran.file_request (request_type, ids_indexed_by)
    WHERE purged_at IS NOT NULL AND sample_no IS NOT NULL;
CREATE INDEX file_request_wrapped ON ftran.file_request (request_type) WHERE layout -> 'dialect' ? 'wrapped';

-- A run's lanes end with its connection. Those that a restore brings back may be far behind the archive.
ALTER TABLE ftran.pool_run
    ADD installation text DEFAULT ftran.installation(),
    ADD server_start timestamptz DEFAULT pg_postmaster_start_time();
