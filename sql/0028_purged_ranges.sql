-- New files take the pages that a purge has freed, beside the rows that it kept. With one lowest and one
-- highest file for each block range, such a range would be read for every file in between.
DROP INDEX ftran.file_request_detail_ranges, ftran.file_request_dtl_service_ranges,
           ftran.file_request_audit_ranges, ftran.file_request_group_place;
CREATE INDEX file_request_detail_ranges ON ftran.file_request_detail
    USING brin (file_id int8_minmax_multi_ops, record_no) WITH (pages_per_range = 32);
CREATE INDEX file_request_dtl_service_ranges ON ftran.file_request_dtl_service
    USING brin (file_id int8_minmax_multi_ops, record_no) WITH (pages_per_range = 32);
CREATE INDEX file_request_audit_ranges ON ftran.file_request_audit
    USING brin (file_id int8_minmax_multi_ops, record_no) WITH (pages_per_range = 32);
CREATE INDEX file_request_group_ranges ON ftran.file_request_group
    USING brin (file_id int8_minmax_multi_ops, group_no) WITH (pages_per_range = 32);

-- A range's summary never shrinks by itself, so a purge notes where it deletes, and then has those made anew.
-- After a restore or VACUUM FULL a note names other rows, which does no harm.
CREATE TABLE ftran.purged_range (
    table_name text NOT NULL,
    first_page bigint NOT NULL
);
