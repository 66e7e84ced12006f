-- A retry ends after its last record has committed: with the file's state, its ids and its error log.
-- Until then the file is listed here, or nothing would show that a killed retry had steps left.
CREATE TABLE ftran.open_retry (file_id bigint PRIMARY KEY REFERENCES ftran.file_request ON DELETE CASCADE);
