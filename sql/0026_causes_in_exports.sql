-- An export's query sees a record's causes as its sender may be told them. ftran.quoting says what that is:
-- the file that is answered, whether its values may be shown, and the codes whose detail may, in it and in others.

CREATE FUNCTION ftran.told_causes(file_id bigint, errors json) RETURNS json LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN (
    SELECT json_agg(json_build_object(
               'field', cause -> 'field', 'code', cause -> 'code', 'message', cause -> 'message',
               'value', CASE WHEN (allowed ->> 'values')::boolean THEN cause -> 'value' END,
               'detail', CASE WHEN allowed -> 'details' ? (cause ->> 'code') THEN cause -> 'detail' END) ORDER BY place)
      FROM json_array_elements(errors) WITH ORDINALITY AS c (cause, place),
           (SELECT coalesce(quoting -> file_id::text, quoting -> 'others') AS allowed
              FROM CAST(current_setting('ftran.quoting') AS jsonb) AS quoting) AS q);

CREATE FUNCTION ftran.causes_in_words(errors json) RETURNS text LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN (
    SELECT string_agg(concat(CASE WHEN message !~ '^[A-Z]' THEN field || ': ' END,
               CASE WHEN code = 'SERVICE_REFUSED' AND detail <> '' THEN detail
                    ELSE concat('''' || left(value, 80) || ''' ', message, ': ' || detail) END), '; ' ORDER BY place)
      FROM ROWS FROM (json_to_recordset(errors) AS (field text, code text, message text, value text, detail text))
           WITH ORDINALITY AS c (field, code, message, value, detail, place));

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
       CASE WHEN (SELECT current_setting('ftran.quoting', true) <> '')
            THEN ftran.causes_in_words(ftran.told_causes(d.file_id, d.errors)) ELSE d.error_message END AS error_message,
       CASE WHEN (SELECT current_setting('ftran.quoting', true) <> '')
            THEN ftran.told_causes(d.file_id, d.errors) ELSE d.errors END AS errors,
       d.retry_count, d.corrected_by
  FROM ftran.file_request_detail AS d
  JOIN ftran.file_request AS f USING (file_id);
