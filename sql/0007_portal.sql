-- Who may use the portal and what they did (docs/access.md), and the Ingest API's keys (docs/api.md).

-- A null list is no limit. Every secret is kept as a hash.
CREATE TABLE ftran.account (
    name          text PRIMARY KEY CHECK (name = lower(name)),
    email         text,
    role          text NOT NULL CHECK (role IN ('viewer', 'uploader', 'operator')),
    request_types text[],
    entities      text[],
    password_hash text,
    uses_oidc     boolean NOT NULL DEFAULT false,
    oidc_subject  text UNIQUE,
    disabled      boolean NOT NULL DEFAULT false,
    revision      bigint NOT NULL DEFAULT 1,
    created_at    timestamptz NOT NULL DEFAULT now(),
    CHECK (email IS NOT NULL OR NOT uses_oidc)
);
CREATE UNIQUE INDEX account_by_oidc_email ON ftran.account (lower(email)) WHERE uses_oidc;

-- A session holds for one revision, so any change ends it: one made in SQL, or during the sign-in, too.
CREATE FUNCTION ftran.revise_account() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.revision := OLD.revision + 1;
    RETURN NEW;
END $$;
CREATE TRIGGER revise_account BEFORE UPDATE ON ftran.account
    FOR EACH ROW EXECUTE FUNCTION ftran.revise_account();

CREATE TABLE ftran.account_session (
    secret_hash  bytea PRIMARY KEY,
    name         text NOT NULL REFERENCES ftran.account ON DELETE CASCADE,
    revision     bigint NOT NULL,
    expires_at   timestamptz NOT NULL,
    last_used_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE ftran.account_token (
    token_id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    secret_hash  bytea NOT NULL UNIQUE,
    name         text NOT NULL REFERENCES ftran.account ON DELETE CASCADE,
    label        text NOT NULL,
    created_at   timestamptz NOT NULL DEFAULT now(),
    expires_at   timestamptz,
    last_used_at timestamptz,
    revoked_at   timestamptz
);

-- A browser that has signed in. Its attempts are counted apart, so that nobody else can use them up.
CREATE TABLE ftran.account_browser (
    secret_hash bytea NOT NULL,
    name        text NOT NULL REFERENCES ftran.account ON DELETE CASCADE,
    expires_at  timestamptz NOT NULL,
    PRIMARY KEY (secret_hash, name)
);

CREATE TABLE ftran.sign_in_attempt (
    counter      bytea NOT NULL,
    attempt_id   uuid NOT NULL,
    attempted_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (counter, attempt_id)
);

-- Written before the action. A null http_status is a request that was cut off, or one of the command line.
CREATE TABLE ftran.action_log (
    action_id   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    acted_at    timestamptz NOT NULL DEFAULT now(),
    actor       text NOT NULL,
    action      text NOT NULL,
    facts       jsonb NOT NULL,
    token_id    bigint,
    address     text,
    http_status smallint
);
CREATE INDEX action_log_by_file ON ftran.action_log ((facts ->> 'file_id')) WHERE facts ? 'file_id';

-- Hashes only, so they outlive the records. A post's own key has the record number 0.
CREATE TABLE ftran.ingest_key (
    key_hash     uuid PRIMARY KEY,
    content_hash uuid NOT NULL,
    file_id      bigint NOT NULL,
    record_no    integer NOT NULL
);

-- What a key is answered with once its record is purged. One without a row was PROCESSED.
CREATE TABLE ftran.ingest_purged_outcome (
    file_id     bigint NOT NULL,
    record_no   integer NOT NULL,
    status      ftran.record_status NOT NULL,
    error_field text,
    PRIMARY KEY (file_id, record_no)
);
CREATE FUNCTION ftran.keep_ingest_outcomes() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ftran.ingest_purged_outcome
    SELECT file_id, record_no, status, error_field FROM ftran.file_request_detail
     WHERE file_id = NEW.file_id AND status <> 'PROCESSED';
    RETURN NEW;
END $$;
CREATE TRIGGER keep_ingest_outcomes BEFORE UPDATE OF purged_at ON ftran.file_request
    FOR EACH ROW WHEN (NEW.feed = 'ingest' AND OLD.purged_at IS NULL AND NEW.purged_at IS NOT NULL)
    EXECUTE FUNCTION ftran.keep_ingest_outcomes();
