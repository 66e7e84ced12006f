-- A zip of several files has a row with no records, and each of its members is a file of its own type.
ALTER TABLE ftran.file_request
    ADD member_count integer NOT NULL DEFAULT 0,
    ADD member_of    bigint REFERENCES ftran.file_request DEFERRABLE INITIALLY DEFERRED;
CREATE INDEX file_request_by_zip ON ftran.file_request (member_of) WHERE member_of IS NOT NULL;
