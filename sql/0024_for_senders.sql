-- What kind of fault a file has within its error_code, and the facts from which a sender's words are made.
ALTER TABLE ftran.file_request ADD error_particulars jsonb;

-- What a person has typed over a file's failed rows in the portal, until it is sent as a correction.
CREATE TABLE ftran.row_fix (
    file_id     bigint NOT NULL REFERENCES ftran.file_request,
    actor       text NOT NULL,
    record_no   integer NOT NULL,
    cells       jsonb NOT NULL DEFAULT '{}',     -- the new text, by the cell's index
    is_left_out boolean NOT NULL DEFAULT false,
    is_checked  boolean NOT NULL DEFAULT false,  -- as it is now
    errors      json,                            -- what the last check found; [] if it passed
    PRIMARY KEY (file_id, actor, record_no)
);
