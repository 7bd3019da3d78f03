-- An update is a compare-and-set on the revision. It names only the columns that can change,
-- because SQLite rewrites the indexes of every column that is named.

-- name: insert_runs
INSERT INTO runs (
    id, revision, created, status, risk_level, tool_name, source_session_id, harness_contract_id,
    evidence_bundle_id, plan_id, call_key, attempt, open_digest, unresolved, process, due,
    alias,
    actor_id, task_id, to_resolve, asked, effect_checked, ever_failed, doc
) VALUES (
    :id, :revision, :created, :status, :risk_level, :tool_name, :source_session_id,
    :harness_contract_id, :evidence_bundle_id, :plan_id, :call_key, :attempt, :open_digest,
    :unresolved, :process, :due, :alias,
    :actor_id, :task_id, :to_resolve, :asked, :effect_checked,
    :ever_failed, :doc
) ON CONFLICT DO NOTHING;

-- name: update_runs
UPDATE runs
SET revision = :revision, status = :status, call_key = :call_key, open_digest = :open_digest,
    alias = :alias,
    unresolved = :unresolved, process = :process, due = :due, to_resolve = :to_resolve,
    asked = :asked, effect_checked = :effect_checked, ever_failed = :ever_failed, doc = :doc
WHERE id = :id AND revision = :revision - 1;

-- name: insert_contracts
INSERT INTO contracts (
    id, revision, created, status, risk_level, source_session_id, actor_id, channel_id, sender_id,
    doc
) VALUES (
    :id, :revision, :created, :status, :risk_level, :source_session_id, :actor_id, :channel_id,
    :sender_id, :doc
) ON CONFLICT DO NOTHING;

-- name: update_contracts
UPDATE contracts SET revision = :revision, status = :status, doc = :doc
WHERE id = :id AND revision = :revision - 1;

-- name: insert_bundles
INSERT INTO bundles (
    id, revision, created, confidence, source_session_id, actor_id, channel_id,
    harness_contract_id, learning_proposal_id, doc
) VALUES (
    :id, :revision, :created, :confidence, :source_session_id, :actor_id, :channel_id,
    :harness_contract_id, :learning_proposal_id, :doc
) ON CONFLICT DO NOTHING;

-- name: update_bundles
UPDATE bundles SET revision = :revision, confidence = :confidence, doc = :doc
WHERE id = :id AND revision = :revision - 1;

-- name: insert_ledger
INSERT INTO ledger (
    id, revision, created, decision, status, tool_name, action_type, risk_level, scope, session_id,
    actor_id, channel_id, decided_by, run_id, grant_id, is_grant, is_pause, paused_tools, doc
) VALUES (
    :id, :revision, :created, :decision, :status, :tool_name, :action_type, :risk_level, :scope,
    :session_id, :actor_id, :channel_id, :decided_by, :run_id, :grant_id, :is_grant, :is_pause,
    :paused_tools, :doc
) ON CONFLICT DO NOTHING;

-- name: update_ledger
UPDATE ledger SET revision = :revision, status = :status, doc = :doc
WHERE id = :id AND revision = :revision - 1;

-- name: insert_tokens
INSERT INTO tokens (id, revision, created, name, live_name, secret_hash, doc)
VALUES (:id, :revision, :created, :name, :live_name, :secret_hash, :doc)
ON CONFLICT DO NOTHING;

-- name: update_tokens
UPDATE tokens SET revision = :revision, live_name = :live_name, doc = :doc
WHERE id = :id AND revision = :revision - 1;

-- name: insert_tag
INSERT INTO tags (owner, tag, created, id) VALUES (:owner, :tag, :created, :id);

-- name: insert_event
-- OR FAIL, since its transaction is rolled back anyway: to abort, SQLite would copy each page first.
INSERT OR FAIL INTO journal (subject, kind, hash, doc) VALUES (:subject, :kind, :hash, :doc);

-- name: insert_start
INSERT OR FAIL INTO journal (subject, kind, hash, doc) SELECT :subject, :kind, :hash, :doc
WHERE NOT EXISTS ({pause_of});

-- name: pause_of
SELECT doc FROM ledger INDEXED BY ledger_live_pauses
WHERE is_pause AND status = 'active'
    AND (coalesce(session_id, '') = '' OR coalesce(session_id, '') = :session_id)
    AND (actor_id IS NULL OR actor_id = :actor_id) AND :tool LIKE paused_tools ESCAPE '#'
LIMIT 1;

-- name: used
SELECT used FROM totals WHERE key = :key;

-- name: put_total
INSERT INTO totals (key, budget, holder, used, touched)
VALUES (:key, :budget, :holder, :used, :touched)
ON CONFLICT (key) DO UPDATE SET used = :used, touched = :touched;

-- name: insert_charge
INSERT INTO charges (key, at, run_id, amount) VALUES (:key, :at, :run_id, :amount);

-- name: lapsed_charges
SELECT amount FROM charges WHERE key = :key AND at <= :since;

-- name: delete_lapsed_charges
DELETE FROM charges WHERE key = :key AND at <= :since;

-- name: own_charges
SELECT amount FROM charges WHERE key = :key AND at = :at AND run_id = :run_id;

-- name: delete_own_charges
DELETE FROM charges WHERE key = :key AND at = :at AND run_id = :run_id;

-- name: total
SELECT used,
    (SELECT group_concat(amount, ' ') FROM charges WHERE key = :key AND at <= :since),
    (SELECT group_concat(at || ':' || amount, ' ') FROM (
        SELECT at, amount FROM charges WHERE key = :key AND at > :since ORDER BY at LIMIT 200
    ))
FROM totals WHERE key = :key;

-- name: holders
SELECT key, holder FROM totals WHERE budget = :budget ORDER BY touched DESC LIMIT :limit;

-- Braces take the names of tables and columns from tables.py, or an order; never a value.

-- name: unchanged
UPDATE {table} SET revision = revision WHERE id = :id AND revision = :revision;

-- name: ids
SELECT id FROM {table} WHERE id >= :prefix AND id < :prefix || char(1114111) ORDER BY id LIMIT 5;

-- name: get
SELECT doc FROM {table} WHERE id = :id;

-- name: page
SELECT created, seq, doc FROM {table} AS record
WHERE created BETWEEN :since AND :until AND (created, seq) {past} (:at, :at_seq) {filters}
ORDER BY created {order}, seq {order}
LIMIT :limit;

-- name: reach
-- How far along the list its first thousand matches reach. With fewer, there is no row.
SELECT iif(1 {past} 0, created, -created) FROM {table}
WHERE {name} = :{name} AND created BETWEEN :since AND :until
ORDER BY created {order}
LIMIT 1 OFFSET 1000;

-- name: page_by_tag
SELECT tags.created, tags.rowid, doc FROM tags CROSS JOIN {table} AS record USING (id)
WHERE owner = :owner AND tag = :tag AND tags.created BETWEEN :since AND :until
    AND (tags.created, tags.rowid) {past} (:at, :at_seq) {filters}
ORDER BY tags.created {order}, tags.rowid {order}
LIMIT :limit;

-- name: last_runs
-- The latest run of each session.
SELECT created, seq, doc FROM runs AS last INDEXED BY runs_created
WHERE created <= :at AND (created, seq) < (:at, :at_seq) AND seq = (
    SELECT seq FROM runs WHERE source_session_id = last.source_session_id
    ORDER BY created DESC, seq DESC LIMIT 1
)
ORDER BY created DESC, seq DESC
LIMIT :limit;

-- name: session_statuses
SELECT status, count(*) FROM runs INDEXED BY runs_session WHERE source_session_id = :id
GROUP BY status;

-- name: lost_run
SELECT subject FROM journal
WHERE seq BETWEEN :first AND :last
    AND NOT EXISTS (SELECT 1 FROM runs WHERE id = subject) AND doc LIKE '%"table":"runs"%'
LIMIT 1;

-- name: run_records
SELECT 'runs', doc FROM runs WHERE id = :id
UNION ALL
SELECT 'contracts', doc FROM contracts
WHERE id = (SELECT harness_contract_id FROM runs WHERE id = :id)
UNION ALL
SELECT 'bundles', doc FROM bundles WHERE id = (SELECT evidence_bundle_id FROM runs WHERE id = :id)
UNION ALL
SELECT * FROM (
    SELECT 'ledger', doc FROM ledger
    WHERE run_id IN (:id, (SELECT plan_id FROM runs WHERE id = :id))
    ORDER BY created, seq
);

-- name: related_runs
SELECT * FROM (
    SELECT doc FROM runs WHERE call_key = :call_key AND attempt IS NOT NULL
    ORDER BY attempt DESC LIMIT 1
)
UNION ALL
SELECT * FROM (
    SELECT doc FROM runs WHERE call_key = :call_key AND attempt IS NULL AND process IS NOT :process
    ORDER BY seq LIMIT 100
)
UNION ALL
SELECT * FROM (
    SELECT doc FROM runs WHERE open_digest = :digest AND (unresolved OR process != :process)
    ORDER BY unresolved DESC LIMIT 100
)
UNION ALL
SELECT doc FROM runs WHERE alias = :digest
UNION ALL
SELECT doc FROM runs WHERE alias = :call_key;

-- name: overdue_runs
SELECT doc FROM runs
WHERE due <= :now AND (
    status = 'awaiting_approval'
    OR NOT EXISTS (SELECT 1 FROM leases WHERE leases.process = runs.process AND until > :now)
)
ORDER BY due LIMIT 100;

-- name: turn_holder
SELECT run_id, claim, process, until FROM json_each(:keys) AS wanted CROSS JOIN turns
WHERE turns.key = wanted.key AND whole >= 1 - wanted.value
    AND claim NOT IN (SELECT value FROM json_each(:own))
LIMIT 1;

-- name: take_turn
INSERT OR REPLACE INTO turns (key, whole, claim, run_id, process, until)
SELECT key, value, :claim, :run_id, :process, :until FROM json_each(:keys)
WHERE NOT EXISTS (
    SELECT 1 FROM json_each(:keys) AS wanted CROSS JOIN turns
    WHERE turns.key = wanted.key AND whole >= 1 - wanted.value
        AND claim NOT IN (SELECT value FROM json_each(:own))
);

-- name: turns
SELECT DISTINCT run_id, claim, process, until FROM turns WHERE key NOT LIKE 'waits:%';

-- name: drop_turn
DELETE FROM turns WHERE claim = :claim;

-- name: end_turns
DELETE FROM turns WHERE run_id = :run_id;

-- name: renew_lease
INSERT INTO leases (process, until) VALUES (:process, :until)
ON CONFLICT (process) DO UPDATE SET until = excluded.until;

-- name: forget_leases
DELETE FROM leases WHERE until < :now;

-- name: leased_until
SELECT until FROM leases WHERE process = :process;

-- name: journal
SELECT seq, hash, doc FROM journal WHERE seq > :after ORDER BY seq LIMIT :limit;

-- name: journal_of
SELECT seq, hash, doc FROM journal WHERE subject = :subject AND seq > :after
ORDER BY seq LIMIT :limit;

-- name: changes
-- As one value: the driver gives up the GIL for each row, and a busy caller keeps it for long.
SELECT json_group_array(json_array(seq, subject, kind))
FROM (SELECT seq, subject, kind FROM journal WHERE seq > :after ORDER BY seq LIMIT 10000);

-- name: journal_size
SELECT coalesce(max(seq), 0) FROM journal;

-- name: salt
SELECT salt FROM store;

-- name: put_session
INSERT INTO sessions (secret_hash, token_id, expires) VALUES (:secret_hash, :token_id, :expires);

-- name: get_session
SELECT token_id, expires FROM sessions WHERE secret_hash = :secret_hash AND expires > :now;

-- name: delete_session
DELETE FROM sessions WHERE secret_hash = :secret_hash OR expires <= :now;

-- name: grants
SELECT doc FROM ledger INDEXED BY ledger_live_grants WHERE is_grant AND status = 'active'
ORDER BY created DESC;

-- name: tally_outcomes
SELECT (created - :since) / :span, status, count(*) FROM runs WHERE created >= :since GROUP BY 1, 2;

-- name: tally_tools
SELECT tool_name, failures,
    (SELECT count(*) FROM runs WHERE tool_name = failing.tool_name AND created >= :since)
FROM (
    SELECT tool_name, count(*) AS failures FROM runs
    WHERE ever_failed = true AND created >= :since
    GROUP BY tool_name ORDER BY failures DESC, tool_name LIMIT 10
) AS failing;

-- name: tally_waits
SELECT (ledger.created - runs.created) / 1e6 FROM ledger CROSS JOIN runs ON runs.id = ledger.run_id
WHERE ledger.created >= :since AND json_extract(ledger.doc, '$.source') = 'tool_approval'
    AND ledger.action_type IS NOT 'vote'
ORDER BY ledger.created DESC LIMIT 10000;

-- name: tally_flags
SELECT
    (SELECT count(*) FROM runs WHERE asked = true AND created >= :since),
    (SELECT count(*) FROM runs WHERE ever_failed = true AND created >= :since),
    (SELECT count(*) FROM runs WHERE effect_checked = true AND created >= :since);

-- name: tally_pending
SELECT count(*) FROM runs WHERE status = 'awaiting_approval' AND NOT json_extract(doc, '$.approved');

-- name: insert_message
INSERT INTO outbox (id, endpoint, attempts, due, body) VALUES (:id, :endpoint, 0, :due, :body);

-- name: due_messages
SELECT id, body, attempts, due FROM outbox WHERE endpoint = :endpoint AND due <= :now
ORDER BY due LIMIT 16;

-- name: claim_message
UPDATE outbox SET due = :until WHERE id = :id AND due = :due;

-- name: postpone_message
UPDATE outbox SET attempts = :attempts, due = :due WHERE id = :id;

-- name: delete_message
DELETE FROM outbox WHERE id = :id;

-- name: outbox_size
SELECT count(due), count(*) - count(due) FROM outbox;

-- name: problems
SELECT quick_check FROM pragma_quick_check WHERE quick_check != 'ok' LIMIT 5;

-- name: identify
SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
FROM pragma_application_id, pragma_user_version;
