-- Pages name a record by its row, which only the mark knows once the records are purged.
ALTER TABLE ftran.record_mark ADD COLUMN lines int8multirange;

UPDATE ftran.record_mark AS m
   SET lines = (SELECT range_agg(int8range(line, line, '[]')) FROM ftran.file_request_detail
                 WHERE file_id = m.file_id AND m.records @> record_no);
