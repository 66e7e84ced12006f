-- name: add_chunk
INSERT INTO ftran.file_request_original VALUES (%(file_id)s, %(chunk_no)s, %(chunk)b)

-- name: chunk
SELECT chunk FROM ftran.file_request_original WHERE file_id = %(file_id)s AND chunk_no = %(chunk_no)s
