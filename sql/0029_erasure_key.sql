-- An erasure seals the hashes that could confirm a guess at what it removed, under a key that is kept elsewhere.

-- At most one row: the fingerprint of that key.
CREATE TABLE ftran.erasure_key (key_id text NOT NULL);
CREATE UNIQUE INDEX erasure_key_is_one ON ftran.erasure_key ((true));

-- A search that lacks the key would miss what is sealed. The first erasure may commit just before it.
CREATE FUNCTION ftran.require_erasure_key(key_ids text[]) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF EXISTS (SELECT FROM ftran.erasure_key WHERE key_id <> ALL(key_ids)) THEN
        RAISE serialization_failure USING MESSAGE = 'an entity has just been erased';
    END IF;
    RETURN true;
END $$;

ALTER TABLE ftran.file_request ADD sealed_at timestamptz;
ALTER TABLE ftran.ingest_key ADD is_sealed boolean;
ALTER TABLE ftran.erased_digest ALTER digest TYPE text;
