-- A file's groups, with or without records, and what its sender calls it. docs/tables.md describes them.

ALTER TABLE ftran.file_request ADD group_counts jsonb, ADD file_key text;
CREATE INDEX file_request_of_key ON ftran.file_request USING hash (file_key) WHERE file_key IS NOT NULL;

-- A file may have as many groups as records, so it is indexed as they are.
CREATE TABLE ftran.file_request_group (
    file_id      bigint NOT NULL,
    name         text NOT NULL,
    group_no     integer NOT NULL,
    parent_no    integer,
    line         bigint NOT NULL,
    first_record integer,
    records      integer NOT NULL,
    header       text NOT NULL,
    footer       text
);
CREATE INDEX file_request_group_place ON ftran.file_request_group
    USING brin (file_id, group_no) WITH (pages_per_range = 32);

CREATE VIEW ftran.file_group AS
SELECT g.file_id, f.request_type, f.status, f.kind, g.name, g.group_no, g.parent_no, g.line, g.records,
       g.first_record, g.first_record + g.records - 1 AS last_record,
       ftran.request_cells(g.header) AS header, ftran.request_cells(g.footer) AS footer
  FROM ftran.file_request_group AS g
  JOIN ftran.file_request AS f USING (file_id);
