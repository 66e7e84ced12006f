-- Gives the result of applying the rows one at a time, in as few statements as it can.
--
-- Every row is first judged against the tables as they stand. That verdict holds unless an earlier row
-- of this set can alter it: such rows are put off to later steps, and judged again in their turn.
-- Only a tangled row can meet another facility, so the others have no place worked out.

CREATE TEMP TABLE verdict (
    step integer, record_no integer, sequence_number bigint, fingerprint bigint,
    stored tid, stored_name text, place text COLLATE "C",
    holder text COLLATE "C",    -- the other facility that has this place
    not_linked boolean,         -- de-links what is not linked
    lacks_city boolean,         -- would leave the old city in a new country
    repeats bigint,             -- the Sequence Number of the earlier row of which this is a duplicate
    applies boolean, changes_facility boolean, changes_link boolean,
    facility_code text COLLATE "C", name text, country_code text, city text, postal_code text, region text,
    street_name text, street_number text, sub_area text, apartment_or_floor text, po_box_number text,
    district text, status text, customer_code text COLLATE "C", action text
);

CREATE OR REPLACE FUNCTION pg_temp.kept(given text, stored text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN given IS NULL THEN stored
            WHEN octet_length(given) <> 6 OR upper(given COLLATE "C") <> '#CLEAR' THEN given END;

-- The rows of one facility that share a step differ in their customer, and in nothing else.
-- LIMIT 1 and OFFSET 0 keep the planner to one look-up, and one computation, for each row.
CREATE OR REPLACE FUNCTION pg_temp.judge(this_step integer, this_file bigint, has_repeats boolean) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    tangled boolean := current_setting('ftran.tangled');
BEGIN
    INSERT INTO pg_temp.verdict
    SELECT this_step, record_no, sequence_number, fingerprint, stored, stored_name, place, holder, not_linked, lacks_city,
           CASE WHEN NOT (differs OR toggles) THEN (
               SELECT min(twin) FROM (SELECT) AS one
                 LEFT JOIN LATERAL (
                     SELECT a.record_no, a.sequence_number, a.fingerprint FROM mdm.facility_row AS a
                      WHERE (a.facility_code, a.file_id) = (j.facility_code, this_file)
                        AND CASE WHEN a.changed THEN 0 ELSE a.fingerprint END = 0
                      ORDER BY a.record_no DESC LIMIT 1) AS last_change ON true,
                 LATERAL (
                     SELECT last_change.sequence_number WHERE last_change.fingerprint = j.fingerprint
                      UNION ALL
                     SELECT a.sequence_number FROM mdm.facility_row AS a
                      WHERE (a.facility_code, a.file_id) = (j.facility_code, this_file)
                        AND CASE WHEN a.changed THEN 0 ELSE a.fingerprint END = j.fingerprint
                        AND a.record_no > coalesce(last_change.record_no, 0)) AS since (twin)
           ) END,
           valid, valid AND differs, valid AND toggles,
           facility_code, name, country_code, city, postal_code, region, street_name, street_number, sub_area,
           apartment_or_floor, po_box_number, district, status, customer_code, action
      FROM (
        SELECT r.facility_code, r.record_no, r.sequence_number, r.customer_code, r.action, new.*,
               f.ctid AS stored, f.name AS stored_name, seen.*,
               CASE WHEN tangled AND seen.differs AND NOT seen.lacks_city THEN (
                   SELECT o.facility_code FROM mdm.facility AS o
                    WHERE mdm.place(o.name, o.country_code, o.city, o.street_name, o.street_number)
                          = seen.place COLLATE "C" AND o.facility_code <> r.facility_code
               ) END AS holder,
               hash_record_extended((r.name, r.country_code, r.city, r.postal_code, r.region, r.street_name,
                                     r.street_number, r.sub_area, r.apartment_or_floor, r.po_box_number,
                                     r.district, r.status, r.customer_code, r.action), 0) AS fingerprint
          FROM (SELECT record_no, facility_code COLLATE "C" AS facility_code, name, country_code, city, postal_code,
                       region, street_name, street_number, sub_area, apartment_or_floor, po_box_number, district,
                       status, customer_code, action, sequence_number
                  FROM pg_temp.records ORDER BY 2, 1) AS r
          LEFT JOIN LATERAL (
              SELECT ctid, * FROM mdm.facility WHERE facility_code = r.facility_code LIMIT 1) AS f ON true
         CROSS JOIN LATERAL (
              SELECT r.name, r.country_code, pg_temp.kept(r.city, f.city) AS city,
                     pg_temp.kept(r.postal_code, f.postal_code) AS postal_code,
                     pg_temp.kept(r.region, f.region) AS region,
                     pg_temp.kept(r.street_name, f.street_name) AS street_name,
                     pg_temp.kept(r.street_number, f.street_number) AS street_number,
                     pg_temp.kept(r.sub_area, f.sub_area) AS sub_area,
                     pg_temp.kept(r.apartment_or_floor, f.apartment_or_floor) AS apartment_or_floor,
                     pg_temp.kept(r.po_box_number, f.po_box_number) AS po_box_number,
                     pg_temp.kept(r.district, f.district) AS district, r.status) AS new
         CROSS JOIN LATERAL (
              SELECT CASE WHEN tangled THEN
                         mdm.place(new.name, new.country_code, new.city, new.street_name, new.street_number)
                     END AS place,
                     ROW(new.*) IS DISTINCT FROM
                     (f.name, f.country_code, f.city, f.postal_code, f.region, f.street_name, f.street_number,
                      f.sub_area, f.apartment_or_floor, f.po_box_number, f.district, f.status) AS differs,
                     r.city IS NULL AND f.city IS NOT NULL AND r.country_code <> f.country_code AS lacks_city,
                     r.action IS NOT NULL AND (
                         SELECT true FROM mdm.facility_customer AS l
                          WHERE (l.facility_code, l.customer_code) = (r.facility_code, r.customer_code)
                     ) IS NOT NULL AS linked) AS seen
        OFFSET 0) AS j,
      LATERAL (SELECT (action = 'DELINK' AND NOT linked) IS TRUE AS not_linked,
                      ((action = 'DELINK') = linked) IS TRUE AS toggles) AS link,
      LATERAL (SELECT holder IS NULL AND NOT (not_linked OR lacks_city) AS valid) AS whole;
    IF has_repeats THEN
        -- Only a facility's first valid row changes it, and no row after a change of link is a duplicate.
        UPDATE pg_temp.verdict
           SET changes_facility = changes_facility AND is_first, repeats = CASE WHEN is_before_links THEN repeats END
          FROM (SELECT ctid, count(*) FILTER (WHERE applies) OVER earlier = 1,
                       count(*) FILTER (WHERE changes_link) OVER earlier = 0
                  FROM pg_temp.verdict WHERE step = this_step
                WINDOW earlier AS (PARTITION BY facility_code ORDER BY record_no)
               ) AS turn (row_id, is_first, is_before_links)
         WHERE ctid = row_id AND (changes_facility AND NOT is_first OR repeats IS NOT NULL AND NOT is_before_links);
    END IF;
END $$;

-- The rows that cannot go in the first step, each with the step that it can go in.
CREATE OR REPLACE FUNCTION pg_temp.put_off() RETURNS TABLE (record integer, turn integer) LANGUAGE plpgsql
SET enable_nestloop = off AS $$
DECLARE
    this record;
    turn_began integer;
BEGIN
    FOR this IN
        WITH repeated AS (
            SELECT facility_code, min(place) <> max(place) AS moves FROM pg_temp.verdict
             GROUP BY facility_code HAVING count(*) > 1
        ), vague AS (
            -- An empty cell keeps what an earlier row may have changed. Of such a place, only the name is sure.
            SELECT DISTINCT mdm.place(name, '', '', '', '') AS name
              FROM pg_temp.records JOIN repeated USING (facility_code)
             WHERE moves AND num_nulls(city, street_name, street_number) > 0
        ), claims AS (
            SELECT facility_code, place FROM pg_temp.verdict
             UNION ALL
            SELECT holder, place FROM pg_temp.verdict WHERE holder IS NOT NULL
             UNION ALL
            SELECT facility_code, vague.name FROM pg_temp.verdict AS v, unnest(ARRAY[v.name, stored_name]) AS either
              JOIN vague ON vague.name = mdm.place(either, '', '', '', '')
             WHERE EXISTS (SELECT FROM vague)
        ), contested AS (
            SELECT place, facility_code, count(*) OVER (PARTITION BY facility_code) AS places
              FROM (SELECT place FROM claims GROUP BY place HAVING min(facility_code) <> max(facility_code)) AS shared
              JOIN claims USING (place) GROUP BY place, facility_code
        ), queues AS (
            -- The rivals for one place queue for it. Where one contest runs into another, all share a queue.
            SELECT facility_code, min(queue) AS queue
              FROM (SELECT facility_code, CASE WHEN max(places) OVER (PARTITION BY place) = 1 THEN place ELSE '' END
                      FROM contested
                     UNION ALL
                    SELECT facility_code, '~' || facility_code FROM repeated
                     WHERE NOT EXISTS (SELECT FROM contested WHERE facility_code = repeated.facility_code)
                   ) AS queued (facility_code, queue)
             GROUP BY facility_code
        )
        SELECT record_no, lag(record_no) OVER in_queue IS NULL AS is_first,
               cells <> lag(cells) OVER in_queue AS differs,
               lag(record_no) OVER (PARTITION BY facility_code, customer_code ORDER BY record_no) AS same_link
          FROM pg_temp.records JOIN queues USING (facility_code),
               LATERAL (SELECT ARRAY[facility_code, name, country_code, city, postal_code, region, street_name,
                                     street_number, sub_area, apartment_or_floor, po_box_number, district,
                                     status]) AS given (cells)
        WINDOW in_queue AS (PARTITION BY queue ORDER BY record_no)
         ORDER BY queue, record_no
    LOOP
        IF this.is_first OR this.differs OR this.same_link >= turn_began THEN
            turn := CASE WHEN this.is_first THEN 1 ELSE turn + 1 END;
            turn_began := this.record_no;
        END IF;
        CONTINUE WHEN turn = 1;
        record := this.record_no;
        RETURN NEXT;
    END LOOP;
END $$;

-- Where a facility has several rows, history can name the one behind a write only if `records` is narrowed.
CREATE OR REPLACE FUNCTION pg_temp.apply(this_step integer, this_file bigint, narrow boolean) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    inserts integer[];
    updates integer[];
    links integer[];
    delinks integer[];
    updated bigint;
BEGIN
    SELECT array_agg(record_no) FILTER (WHERE changes_facility AND stored IS NULL),
           array_agg(record_no) FILTER (WHERE changes_facility AND stored IS NOT NULL),
           array_agg(record_no) FILTER (WHERE changes_link AND action = 'LINK'),
           array_agg(record_no) FILTER (WHERE changes_link AND action = 'DELINK')
      INTO inserts, updates, links, delinks FROM pg_temp.verdict WHERE step = this_step;
    IF inserts IS NOT NULL THEN
        PERFORM pg_temp.ftran_narrow(inserts) WHERE narrow;
        INSERT INTO mdm.facility (facility_code, name, country_code, city, postal_code, region, street_name,
                                  street_number, sub_area, apartment_or_floor, po_box_number, district, status)
        SELECT facility_code, name, country_code, city, postal_code, region, street_name,
               street_number, sub_area, apartment_or_floor, po_box_number, district, status
          FROM pg_temp.verdict WHERE step = this_step AND changes_facility AND stored IS NULL;
    END IF;
    IF updates IS NOT NULL THEN
        PERFORM pg_temp.ftran_narrow(updates) WHERE narrow;
        UPDATE mdm.facility AS f
           SET (name, country_code, city, postal_code, region, street_name, street_number, sub_area,
                apartment_or_floor, po_box_number, district, status)
             = (v.name, v.country_code, v.city, v.postal_code, v.region, v.street_name, v.street_number, v.sub_area,
                v.apartment_or_floor, v.po_box_number, v.district, v.status)
          FROM pg_temp.verdict AS v WHERE v.step = this_step AND v.changes_facility AND f.ctid = v.stored;
        GET DIAGNOSTICS updated = ROW_COUNT;
        IF updated < cardinality(updates) THEN
            -- ftran runs the unit again.
            RAISE serialization_failure USING MESSAGE = 'a facility was changed by another writer';
        END IF;
    END IF;
    IF links IS NOT NULL THEN
        PERFORM pg_temp.ftran_narrow(links) WHERE narrow;
        INSERT INTO mdm.facility_customer (facility_code, customer_code)
        SELECT facility_code, customer_code FROM pg_temp.verdict
         WHERE step = this_step AND changes_link AND action = 'LINK';
    END IF;
    IF delinks IS NOT NULL THEN
        PERFORM pg_temp.ftran_narrow(delinks) WHERE narrow;
        DELETE FROM mdm.facility_customer WHERE ctid = ANY(ARRAY(
            SELECT (SELECT l.ctid FROM mdm.facility_customer AS l
                     WHERE (l.facility_code, l.customer_code) = (v.facility_code, v.customer_code))
              FROM pg_temp.verdict AS v WHERE v.step = this_step AND v.changes_link AND v.action = 'DELINK'));
    END IF;
    INSERT INTO mdm.facility_row (file_id, fingerprint, sequence_number, record_no, changed, facility_code)
    SELECT this_file, fingerprint, sequence_number, record_no, changes_facility OR changes_link, facility_code
      FROM pg_temp.verdict WHERE step = this_step AND applies AND repeats IS NULL;
END $$;

DO $$
DECLARE
    this_file bigint := current_setting('ftran.file_id');
    has_repeats boolean := (SELECT count(DISTINCT facility_code COLLATE "C") < count(*) FROM records);
    has_steps boolean := has_repeats OR current_setting('ftran.tangled')::boolean;
    later record;
BEGIN
    DELETE FROM mdm.facility_row AS a
     WHERE (SELECT processed = 0 FROM ftran.file_request WHERE file_id = this_file)
       AND a.file_id NOT IN (SELECT file_id FROM ftran.file_request WHERE status = 'PENDING' OR file_id = this_file);
    IF has_steps THEN
        CREATE INDEX ON pg_temp.verdict (step);
    END IF;
    PERFORM pg_temp.judge(1, this_file, has_repeats);
    CREATE TEMP TABLE later_row AS SELECT * FROM pg_temp.put_off() WHERE has_steps;
    DELETE FROM pg_temp.verdict WHERE EXISTS (SELECT FROM later_row) AND record_no IN (SELECT record FROM later_row);
    PERFORM pg_temp.apply(1, this_file, has_repeats);
    FOR later IN SELECT turn, array_agg(record) AS records FROM later_row GROUP BY turn ORDER BY turn LOOP
        PERFORM pg_temp.ftran_narrow(later.records);
        PERFORM pg_temp.judge(later.turn, this_file, cardinality(later.records) > 1);
        PERFORM pg_temp.apply(later.turn, this_file, cardinality(later.records) > 1);
    END LOOP;
END $$;

SELECT record_no, format('facility %s has the same name, country, city, street and number', holder), 'name', false AS duplicate
  FROM verdict WHERE holder IS NOT NULL
 UNION ALL
SELECT record_no, 'a city is required when the country changes', 'city', false FROM verdict WHERE lacks_city
 UNION ALL
SELECT record_no, 'the facility is not linked to customer ' || customer_code, 'action', false
  FROM verdict WHERE not_linked AND repeats IS NULL
 UNION ALL
SELECT record_no, 'it repeats the row with Sequence Number ' || repeats, NULL, true
  FROM verdict WHERE repeats IS NOT NULL
