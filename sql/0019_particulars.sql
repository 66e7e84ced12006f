-- What kind of fault a file has within its error_code, and the facts from which a sender's words are made.
ALTER TABLE ftran.file_request ADD error_particulars jsonb;
