-- Times are microseconds since 1970 in UTC. Each list is read newest first by (created, seq);
-- seq is the rowid, so every index ends in it without naming it.

CREATE TABLE store (salt BLOB NOT NULL);
INSERT INTO store VALUES (randomblob(32));

CREATE TABLE journal (
    seq INTEGER PRIMARY KEY,
    subject TEXT NOT NULL,
    kind TEXT NOT NULL,
    hash BLOB NOT NULL,
    doc TEXT NOT NULL
);
CREATE INDEX journal_subject ON journal (subject);

CREATE TABLE runs (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    revision INTEGER NOT NULL,
    created INTEGER NOT NULL,
    status TEXT NOT NULL,
    risk_level TEXT NOT NULL,
    tool_name TEXT NOT NULL,
    source_session_id TEXT,
    harness_contract_id TEXT NOT NULL,
    evidence_bundle_id TEXT,
    plan_id TEXT,
    call_key TEXT,
    attempt INTEGER,
    open_digest TEXT,
    unresolved INTEGER NOT NULL,
    process TEXT,
    due INTEGER,
    doc TEXT NOT NULL
);
CREATE INDEX runs_created ON runs (created);
CREATE INDEX runs_status ON runs (status, created);
CREATE INDEX runs_risk ON runs (risk_level, created);
CREATE INDEX runs_tool ON runs (tool_name, created);
CREATE INDEX runs_session ON runs (source_session_id, created) WHERE source_session_id IS NOT NULL;
CREATE INDEX runs_plan ON runs (plan_id, created) WHERE plan_id IS NOT NULL;
-- At most once: two processes cannot both open the same attempt at a call.
CREATE UNIQUE INDEX runs_call ON runs (call_key, attempt) WHERE call_key IS NOT NULL;
CREATE INDEX runs_open ON runs (open_digest, unresolved, process) WHERE open_digest IS NOT NULL;
CREATE INDEX runs_due ON runs (due) WHERE due IS NOT NULL;

CREATE TABLE contracts (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    revision INTEGER NOT NULL,
    created INTEGER NOT NULL,
    status TEXT NOT NULL,
    risk_level TEXT,
    source_session_id TEXT,
    actor_id TEXT,
    channel_id TEXT,
    sender_id TEXT,
    doc TEXT NOT NULL
);
CREATE INDEX contracts_created ON contracts (created);
CREATE INDEX contracts_status ON contracts (status, created);
CREATE INDEX contracts_risk ON contracts (risk_level, created);
CREATE INDEX contracts_session ON contracts (source_session_id, created)
    WHERE source_session_id IS NOT NULL;
CREATE INDEX contracts_actor ON contracts (actor_id, created) WHERE actor_id IS NOT NULL;
CREATE INDEX contracts_channel ON contracts (channel_id, created) WHERE channel_id IS NOT NULL;
CREATE INDEX contracts_sender ON contracts (sender_id, created) WHERE sender_id IS NOT NULL;

CREATE TABLE bundles (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    revision INTEGER NOT NULL,
    created INTEGER NOT NULL,
    confidence TEXT NOT NULL,
    source_session_id TEXT,
    actor_id TEXT,
    channel_id TEXT,
    harness_contract_id TEXT,
    learning_proposal_id TEXT,
    doc TEXT NOT NULL
);
CREATE INDEX bundles_created ON bundles (created);
CREATE INDEX bundles_confidence ON bundles (confidence, created);
CREATE INDEX bundles_session ON bundles (source_session_id, created)
    WHERE source_session_id IS NOT NULL;
CREATE INDEX bundles_actor ON bundles (actor_id, created) WHERE actor_id IS NOT NULL;
CREATE INDEX bundles_channel ON bundles (channel_id, created) WHERE channel_id IS NOT NULL;
CREATE INDEX bundles_contract ON bundles (harness_contract_id, created)
    WHERE harness_contract_id IS NOT NULL;
CREATE INDEX bundles_proposal ON bundles (learning_proposal_id, created)
    WHERE learning_proposal_id IS NOT NULL;

CREATE TABLE ledger (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    revision INTEGER NOT NULL,
    created INTEGER NOT NULL,
    decision TEXT NOT NULL,
    status TEXT NOT NULL,
    tool_name TEXT,
    action_type TEXT,
    risk_level TEXT NOT NULL,
    scope TEXT NOT NULL,
    session_id TEXT,
    actor_id TEXT,
    channel_id TEXT,
    decided_by TEXT,
    run_id TEXT,
    grant_id TEXT,
    is_grant INTEGER NOT NULL,
    doc TEXT NOT NULL
);
CREATE INDEX ledger_created ON ledger (created);
CREATE INDEX ledger_decision ON ledger (decision, created);
CREATE INDEX ledger_status ON ledger (status, created);
CREATE INDEX ledger_tool ON ledger (tool_name, created);
CREATE INDEX ledger_action ON ledger (action_type, created);
CREATE INDEX ledger_risk ON ledger (risk_level, created);
CREATE INDEX ledger_scope ON ledger (scope, created);
CREATE INDEX ledger_session ON ledger (session_id, created) WHERE session_id IS NOT NULL;
CREATE INDEX ledger_actor ON ledger (actor_id, created) WHERE actor_id IS NOT NULL;
CREATE INDEX ledger_channel ON ledger (channel_id, created) WHERE channel_id IS NOT NULL;
CREATE INDEX ledger_decider ON ledger (decided_by, created);
CREATE INDEX ledger_run ON ledger (run_id, created) WHERE run_id IS NOT NULL;
CREATE INDEX ledger_use ON ledger (grant_id, created) WHERE grant_id IS NOT NULL;
CREATE INDEX ledger_grants ON ledger (is_grant, created);
CREATE INDEX ledger_live_grants ON ledger (created) WHERE is_grant AND status = 'active';

CREATE TABLE tags (
    owner TEXT NOT NULL,
    tag TEXT NOT NULL,
    created INTEGER NOT NULL,
    id TEXT NOT NULL
);
CREATE INDEX tags_tag ON tags (owner, tag, created);

CREATE TABLE tokens (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    revision INTEGER NOT NULL,
    created INTEGER NOT NULL,
    name TEXT NOT NULL,
    live_name TEXT UNIQUE,
    secret_hash TEXT NOT NULL UNIQUE,
    doc TEXT NOT NULL
);

-- The Merkle tree over the journal. A row holds the hashes of the larger subtrees that end with
-- event number `size`.
CREATE TABLE tree (size INTEGER PRIMARY KEY, hashes BLOB NOT NULL);

CREATE TABLE checkpoints (
    size INTEGER NOT NULL,
    key TEXT NOT NULL,
    note TEXT NOT NULL,
    PRIMARY KEY (size, key)
) WITHOUT ROWID;

-- With another salt no call would find its earlier run. The log's name pins the salt from the
-- first checkpoint on, and this copy shows a change before that.
CREATE TABLE log (salt BLOB NOT NULL);
INSERT INTO log SELECT salt FROM store;

-- The tables from here on hold work in progress. They are not evidence, and not in the journal.

CREATE TABLE outbox (
    id TEXT PRIMARY KEY,
    endpoint TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    due INTEGER,
    body TEXT NOT NULL
);
CREATE INDEX outbox_due ON outbox (endpoint, due);

CREATE TABLE turns (
    key TEXT NOT NULL,
    whole INTEGER NOT NULL,
    claim TEXT NOT NULL,
    run_id TEXT NOT NULL,
    process TEXT NOT NULL,
    until INTEGER NOT NULL,
    PRIMARY KEY (key, whole, claim)
) WITHOUT ROWID;
CREATE INDEX turns_run ON turns (run_id);

CREATE TABLE leases (process TEXT PRIMARY KEY, until INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE sessions (
    secret_hash TEXT PRIMARY KEY,
    token_id TEXT NOT NULL,
    expires INTEGER NOT NULL
) WITHOUT ROWID;
