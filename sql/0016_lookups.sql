-- The values that a record's lookups gave when it was applied, as a JSON object.
ALTER TABLE ftran.file_request_detail ADD COLUMN looked_up text;
