-- A script's message may quote other rows. By code, `foreign` matches the words of it that a sender is not told.

CREATE OR REPLACE FUNCTION ftran.told_causes(file_id bigint, errors json) RETURNS json
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN (
    SELECT json_agg(json_build_object(
               'field', cause -> 'field', 'code', cause -> 'code', 'message', cause -> 'message',
               'value', CASE WHEN (allowed ->> 'values')::boolean THEN cause -> 'value' END,
               'detail', CASE WHEN NOT allowed -> 'details' ? (cause ->> 'code') THEN NULL
                              WHEN allowed -> 'foreign' ? (cause ->> 'code')
                              THEN regexp_replace(cause ->> 'detail', allowed -> 'foreign' ->> (cause ->> 'code'), '…', 'g')
                              ELSE cause ->> 'detail' END) ORDER BY place)
      FROM json_array_elements(errors) WITH ORDINALITY AS c (cause, place),
           (SELECT coalesce(quoting -> file_id::text, quoting -> 'others') AS allowed
              FROM CAST(current_setting('ftran.quoting') AS jsonb) AS quoting) AS q);
