-- Braces take the names of tables and columns from tables.py, or an order; never a value.
-- A statement is sent again when its connection drops, so each must be safe to repeat.

-- name: commit_batch
SELECT commit_batch(:salt, :writer, :number, :changes) FROM lock_limits(:totals, :pauses);

-- name: ids
SELECT id FROM {table} WHERE id >= :prefix AND id < :prefix || chr(1114111) ORDER BY id LIMIT 5;

-- name: get
SELECT doc FROM {table} WHERE id = :id;

-- name: page
SELECT created, place, doc FROM {table} AS record
WHERE created BETWEEN :since AND :until AND (created, place) {past} (:at, :at_seq) {filters}
ORDER BY created {order}, place {order}
LIMIT :limit;

-- name: page_by_tag
SELECT tags.created, tags.place, doc FROM tags JOIN {table} AS record USING (id)
WHERE owner = :owner AND tag = :tag AND tags.created BETWEEN :since AND :until
    AND (tags.created, tags.place) {past} (:at, :at_seq) {filters}
ORDER BY tags.created {order}, tags.place {order}
LIMIT :limit;

-- name: last_runs
-- The latest run of each session.
SELECT created, place, doc FROM runs AS last
WHERE (created, place) < (:at, :at_seq) AND source_session_id IS NOT NULL AND id = (
    SELECT id FROM runs
    WHERE left(source_session_id, 200) = left(last.source_session_id, 200)
        AND source_session_id = last.source_session_id
    ORDER BY created DESC, place DESC LIMIT 1
)
ORDER BY created DESC, place DESC
LIMIT :limit;

-- name: session_statuses
SELECT status, count(*) FROM runs
WHERE left(source_session_id, 200) = left(:id, 200) AND source_session_id = :id
GROUP BY status;

-- name: lost_run
SELECT subject FROM journal
WHERE seq BETWEEN :first AND :last
    AND NOT EXISTS (SELECT 1 FROM runs WHERE id = subject) AND doc LIKE '%"table":"runs"%'
LIMIT 1;

-- name: run_records
WITH run AS (SELECT * FROM runs WHERE id = :id)
SELECT name, doc FROM (
    SELECT 'runs' AS name, doc, 1 AS part, created, place FROM run
    UNION ALL
    SELECT 'contracts', doc, 2, created, place FROM contracts
    WHERE id = (SELECT harness_contract_id FROM run)
    UNION ALL
    SELECT 'bundles', doc, 3, created, place FROM bundles
    WHERE id = (SELECT evidence_bundle_id FROM run)
    UNION ALL
    SELECT 'ledger', doc, 4, created, place FROM ledger
    WHERE run_id IN ((SELECT id FROM run), (SELECT plan_id FROM run))
) AS found
ORDER BY part, created, place;

-- name: related_runs
SELECT call.number, related.doc
FROM unnest(:keys::text[], :digests::text[], :processes::text[])
    WITH ORDINALITY AS call (key, digest, process, number),
LATERAL (
    (
        SELECT doc FROM runs WHERE call_key = call.key AND attempt IS NOT NULL
        ORDER BY attempt DESC LIMIT 1
    ) UNION ALL (
        SELECT doc FROM runs
        WHERE call_key = call.key AND attempt IS NULL AND process IS DISTINCT FROM call.process
        ORDER BY place LIMIT 100
    ) UNION ALL (
        SELECT doc FROM runs
        WHERE open_digest = call.digest AND (unresolved OR process <> call.process)
        ORDER BY unresolved DESC LIMIT 100
    ) UNION ALL (
        SELECT doc FROM runs WHERE alias IN (call.digest, call.key)
    )
) AS related;

-- name: overdue_runs
SELECT doc FROM runs
WHERE due <= :now AND (
    status = 'awaiting_approval'
    OR NOT EXISTS (SELECT FROM leases WHERE leases.process = runs.process AND until > :now)
)
ORDER BY due LIMIT 100;

-- name: take_turn
SELECT run_id, claim, process, until
FROM take_turn(
    :keys, :wholes, :own,
    ROW(NULL, NULL, :claim::text, :run_id::text, :process::text, :until::bigint)::turns
);

-- name: turns
SELECT DISTINCT run_id, claim, process, until FROM turns WHERE key NOT LIKE 'waits:%';

-- name: drop_turn
DELETE FROM turns WHERE claim = :claim;

-- name: renew_lease
INSERT INTO leases (process, until) VALUES (:process, :until)
ON CONFLICT (process) DO UPDATE SET until = excluded.until;

-- name: forget_leases
DELETE FROM leases
WHERE process IN (SELECT process FROM leases WHERE until < :now FOR UPDATE SKIP LOCKED);

-- name: leased_until
SELECT until FROM leases WHERE process = :process;

-- name: journal
SELECT seq, hash, doc FROM journal WHERE seq > :after ORDER BY seq LIMIT :limit;

-- name: journal_of
SELECT seq, hash, doc FROM journal WHERE subject = :subject AND seq > :after
ORDER BY seq LIMIT :limit;

-- name: changes
SELECT seq, subject, kind FROM journal WHERE seq > :after ORDER BY seq LIMIT 10000;

-- name: journal_size
SELECT number_events();

-- name: clock
SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint;

-- name: put_session
INSERT INTO sessions (secret_hash, token_id, expires) VALUES (:secret_hash, :token_id, :expires)
ON CONFLICT DO NOTHING;

-- name: get_session
SELECT token_id, expires FROM sessions WHERE secret_hash = :secret_hash AND expires > :now;

-- name: delete_session
DELETE FROM sessions WHERE secret_hash = :secret_hash OR expires <= :now;

-- name: grants
SELECT doc FROM ledger WHERE is_grant AND status = 'active' ORDER BY created DESC, place DESC;

-- name: pause_of
SELECT doc FROM ledger
WHERE is_pause AND status = 'active' AND coalesce(session_id, '') IN ('', :session_id)
    AND coalesce(actor_id, '') IN ('', :actor_id) AND :tool::text LIKE paused_tools ESCAPE '#'
LIMIT 1;

-- name: total
SELECT used::text,
    (SELECT sum(amount)::text FROM charges WHERE key = :key AND at <= :since),
    (SELECT string_agg(at || ':' || amount, ' ') FROM (
        SELECT at, amount FROM charges WHERE key = :key AND at > :since ORDER BY at LIMIT 200
    ) AS oldest)
FROM totals WHERE key = :key;

-- name: holders
SELECT key, holder FROM totals WHERE budget = :budget ORDER BY touched DESC LIMIT :limit;

-- name: tally_outcomes
SELECT (created - :since) / :span, status, count(*) FROM runs WHERE created >= :since GROUP BY 1, 2;

-- name: tally_tools
SELECT tool_name, failures, (
    SELECT count(*) FROM runs
    WHERE left(tool_name, 200) = left(failing.tool_name, 200) AND tool_name = failing.tool_name
        AND created >= :since
)
FROM (
    SELECT tool_name, count(*) AS failures FROM runs
    WHERE ever_failed = true AND created >= :since
    GROUP BY tool_name ORDER BY failures DESC, tool_name LIMIT 10
) AS failing
ORDER BY failures DESC, tool_name;

-- name: tally_waits
SELECT (ledger.created - runs.created) / 1e6::float8
FROM ledger JOIN runs ON runs.id = ledger.run_id
WHERE ledger.created >= :since AND parsed(ledger.doc)->>'source' = 'tool_approval'
    AND ledger.action_type IS DISTINCT FROM 'vote'
ORDER BY ledger.created DESC LIMIT 10000;

-- name: tally_flags
SELECT
    (SELECT count(*) FROM runs WHERE asked = true AND created >= :since),
    (SELECT count(*) FROM runs WHERE ever_failed = true AND created >= :since),
    (SELECT count(*) FROM runs WHERE effect_checked = true AND created >= :since);

-- name: tally_pending
SELECT count(*) FROM runs WHERE status = 'awaiting_approval' AND parsed(doc)->'approved' = 'false';

-- name: claim_messages
WITH due AS (
    SELECT id, due FROM outbox WHERE endpoint = :endpoint AND due <= :now
    ORDER BY due LIMIT 16 FOR UPDATE SKIP LOCKED
), claimed AS (
    UPDATE outbox SET due = :until FROM due WHERE outbox.id = due.id
    RETURNING outbox.id, body, attempts, due.due
)
SELECT id, body, attempts FROM claimed ORDER BY due;

-- name: postpone_message
UPDATE outbox SET attempts = :attempts, due = :due WHERE id = :id;

-- name: delete_message
DELETE FROM outbox WHERE id = :id;

-- name: outbox_size
SELECT count(due), count(*) - count(due) FROM outbox;

-- name: problems
SELECT format('The index %s is invalid.', relname)
FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
WHERE relnamespace = current_schema()::regnamespace AND NOT indisvalid
UNION ALL
SELECT format('%s pages failed their checksum.', checksum_failures) FROM pg_stat_database
WHERE datname = current_database() AND checksum_failures > 0;

-- name: survey
-- From the catalogue, which any role may read whether or not the schema is there.
SELECT current_setting('server_encoding'), pg_namespace.oid IS NOT NULL,
    array(SELECT relname::text FROM pg_class WHERE relnamespace = pg_namespace.oid),
    has_schema_privilege(pg_namespace.oid, 'USAGE')
FROM (SELECT) AS one LEFT JOIN pg_namespace ON nspname = :schema;

-- name: lock_schema
SELECT pg_advisory_lock(hashtextextended('pev ' || :schema, 0));

-- name: unlock_schema
SELECT pg_advisory_unlock(hashtextextended('pev ' || :schema, 0));

-- name: create_schema
CREATE SCHEMA {schema};

-- name: create_format
CREATE TABLE pev_format (version int PRIMARY KEY);
INSERT INTO pev_format VALUES (0);

-- name: version
SELECT version FROM pev_format;

-- name: set_version
UPDATE pev_format SET version = :version;

-- name: add_salt
WITH kept AS (INSERT INTO log VALUES (:salt)) INSERT INTO store VALUES (:salt);

-- name: identity
SELECT salt, is_operator() FROM store;
