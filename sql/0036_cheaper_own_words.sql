-- Cuts a script's message by looking up each word, which costs the same however many words are known.

-- As ftran/secrecy/own_words.py does it. The words are the keys of `known`.
CREATE FUNCTION ftran.in_own_words(message text, known jsonb, keeps_row_numbers boolean) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    word text;
    told text := '';
    gap text := '';
    place integer := 0;
    is_cut boolean := false;
    has_any boolean := false;
BEGIN
    FOREACH word IN ARRAY string_to_array(translate(message, E'\t\r\n.,;:!?()"''/=', repeat(' ', 15)), ' ') LOOP
        IF word <> '' THEN
            IF known ? word OR (keeps_row_numbers AND word COLLATE "C" ~ '^[0-9]{1,5}$') THEN
                told := told || gap || word;
                is_cut := false;
                has_any := true;
            ELSIF NOT is_cut THEN
                told := told || gap || '…';
                is_cut := true;
            END IF;
            gap := '';
        END IF;
        place := place + length(word) + 1;
        gap := gap || substr(message, place, 1);
    END LOOP;
    RETURN CASE WHEN has_any THEN told || gap END;
END $$;

-- `allowed` is one file's part of ftran.quoting. Its `cut` says, by code, whether row numbers are kept.
CREATE FUNCTION ftran.told_causes(errors json, allowed jsonb) RETURNS json LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN (
    SELECT json_agg(json_build_object(
               'field', cause -> 'field', 'code', code, 'message', cause -> 'message',
               'value', CASE WHEN (allowed ->> 'values')::boolean THEN cause -> 'value' END,
               'detail', CASE WHEN NOT allowed -> 'details' ? code THEN NULL
                              WHEN allowed -> 'cut' ? code
                              THEN ftran.in_own_words(cause ->> 'detail', allowed -> 'own_words', (allowed -> 'cut' -> code)::boolean)
                              ELSE cause ->> 'detail' END) ORDER BY place)
      FROM json_array_elements(errors) WITH ORDINALITY AS c (cause, place), json_extract_path_text(cause, 'code') AS code);

-- The setting is parsed once for a query, and no longer for each record.
CREATE OR REPLACE VIEW ftran.file_request_record AS
SELECT d.file_id, d.record_no, d.line, d.status,
       coalesce(
           (SELECT jsonb_object_agg(name, ftran.trimmed(CASE WHEN place ? 'length'
                       THEN substr(cells ->> (place ->> 'cell')::int,
                                   coalesce((place ->> 'start')::int, 0) + 1, (place ->> 'length')::int)
                       ELSE cells ->> (place ->> 'cell')::int END))
              FROM (SELECT ftran.request_cells(d.request) AS cells OFFSET 0) AS c,
                   jsonb_each(f.layout -> 'places') AS p (name, place)),
           jsonb_build_object('payload', ftran.request_cells(d.request))) AS request,
       d.error_field,
       CASE WHEN quoting IS NULL THEN d.error_message
            ELSE ftran.causes_in_words(ftran.told_causes(d.errors, allowed)) END AS error_message,
       CASE WHEN quoting IS NULL THEN d.errors ELSE ftran.told_causes(d.errors, allowed) END AS errors,
       d.retry_count, d.corrected_by
  FROM ftran.file_request_detail AS d
  JOIN ftran.file_request AS f USING (file_id),
       LATERAL (SELECT (SELECT nullif(current_setting('ftran.quoting', true), '')::jsonb) AS quoting) AS setting,
       LATERAL (SELECT coalesce(quoting -> d.file_id::text, quoting -> 'others') AS allowed) AS its;

DROP FUNCTION ftran.told_causes(bigint, json);
