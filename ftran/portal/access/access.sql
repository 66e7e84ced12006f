-- name: accounts
SELECT name, email, role, request_types, entities, password_hash, uses_oidc, disabled, revision
  FROM ftran.account WHERE %(name)s::text IS NULL OR name = %(name)s ORDER BY name

-- name: account_of_subject
SELECT name FROM ftran.account WHERE uses_oidc AND oidc_subject = %(subject)s

-- name: bind_subject
-- Once only: whoever is given the address later does not get the account.
UPDATE ftran.account SET oidc_subject = %(subject)s
 WHERE uses_oidc AND NOT disabled AND oidc_subject IS NULL AND lower(email COLLATE "C") = lower(%(email)s COLLATE "C")
RETURNING name

-- name: start_session
WITH swept AS (DELETE FROM ftran.account_session WHERE expires_at < now())
INSERT INTO ftran.account_session (secret_hash, name, revision, expires_at)
VALUES (%(hash)s, %(name)s, %(revision)s, now() + %(life)s)

-- name: user_of_session
-- Use is noted once a minute at most, so that reading a page seldom waits for the disk.
WITH found AS (
    SELECT a.name, a.email, a.role, a.request_types, a.entities
      FROM ftran.account_session AS s JOIN ftran.account AS a USING (name, revision)
     WHERE s.secret_hash = %(hash)s AND NOT a.disabled AND s.expires_at > now() AND s.last_used_at > now() - %(idle)s
), noted AS (
    UPDATE ftran.account_session SET last_used_at = now()
     WHERE secret_hash = %(hash)s AND EXISTS (TABLE found)
       AND last_used_at < now() - least(interval '1 minute', %(idle)s / 10))
TABLE found

-- name: end_session
DELETE FROM ftran.account_session WHERE secret_hash = %(hash)s

-- name: add_token
INSERT INTO ftran.account_token (secret_hash, name, label, expires_at)
VALUES (%(hash)s, %(name)s, %(label)s, now() + make_interval(days => %(days)s))
RETURNING token_id

-- name: user_of_token
WITH found AS (
    SELECT t.token_id, a.name, a.email, a.role, a.request_types, a.entities
      FROM ftran.account_token AS t JOIN ftran.account AS a USING (name)
     WHERE t.secret_hash = %(hash)s AND NOT a.disabled AND t.revoked_at IS NULL
       AND (t.expires_at IS NULL OR t.expires_at > now())
), noted AS (
    UPDATE ftran.account_token SET last_used_at = now()
     WHERE token_id IN (SELECT token_id FROM found)
       AND (last_used_at IS NULL OR last_used_at < now() - interval '1 minute'))
TABLE found

-- name: tokens
SELECT token_id, name, label, created_at, expires_at, last_used_at, revoked_at
  FROM ftran.account_token ORDER BY token_id

-- name: revoke_token
UPDATE ftran.account_token SET revoked_at = coalesce(revoked_at, now()) WHERE token_id = %(token_id)s
RETURNING name

-- name: knows_browser
SELECT FROM ftran.account_browser WHERE secret_hash = %(hash)s AND name = %(name)s AND expires_at > now()

-- name: remember_browser
-- Under a new secret each time, which keeps the other names that have signed in there.
WITH old AS (
    DELETE FROM ftran.account_browser WHERE secret_hash = %(old_hash)s OR expires_at < now() RETURNING *)
INSERT INTO ftran.account_browser
SELECT %(hash)s, name, expires_at FROM old WHERE expires_at >= now() AND name <> %(name)s
UNION ALL SELECT %(hash)s, %(name)s, now() + %(life)s

-- name: forget_old_attempts
DELETE FROM ftran.sign_in_attempt WHERE attempted_at < now() - %(window)s

-- name: count_attempts
SELECT counter, count(*) FROM ftran.sign_in_attempt WHERE counter = ANY(%(counters)s) GROUP BY counter

-- name: add_attempt
INSERT INTO ftran.sign_in_attempt (counter, attempt_id) SELECT unnest(%(counters)s::bytea[]), %(attempt_id)s

-- name: forgive_attempt
DELETE FROM ftran.sign_in_attempt WHERE attempt_id = %(attempt_id)s OR counter = %(own_counter)s

-- name: add_action
INSERT INTO ftran.action_log (actor, action, facts, token_id, address, http_status)
VALUES (%(actor)s, %(action)s, %(facts)s, %(token_id)s, %(address)s, %(status)s)
RETURNING action_id

-- name: end_action
UPDATE ftran.action_log SET facts = %(facts)s, http_status = %(status)s WHERE action_id = %(action_id)s
