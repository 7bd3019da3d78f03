-- Times are microseconds since 1970 in UTC. Lists are read by (created, place).
-- A document is text, not jsonb, because the journal pins its bytes. Free text is indexed by its
-- start, because an index entry must fit in a third of a page.

-- The log keeps a copy of the salt, so that a change of either shows.
CREATE TABLE store (salt bytea PRIMARY KEY);
CREATE TABLE log (salt bytea PRIMARY KEY);

CREATE TABLE journal (
    seq bigint PRIMARY KEY,
    subject text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,
    hash bytea NOT NULL,
    doc text NOT NULL
);
CREATE INDEX journal_subject ON journal (subject, seq);

-- Events that are committed, and wait for `number_events` to give them their place in the journal.
CREATE TABLE arrivals (
    place bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    subject text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,
    hash bytea NOT NULL,
    doc text NOT NULL
);

CREATE TABLE runs (
    place bigint GENERATED ALWAYS AS IDENTITY,
    id text COLLATE "C" PRIMARY KEY,
    revision bigint NOT NULL,
    created bigint NOT NULL,
    status text COLLATE "C" NOT NULL,
    risk_level text COLLATE "C" NOT NULL,
    tool_name text COLLATE "C" NOT NULL,
    source_session_id text COLLATE "C",
    harness_contract_id text COLLATE "C" NOT NULL,
    evidence_bundle_id text COLLATE "C",
    plan_id text COLLATE "C",
    call_key text COLLATE "C",
    attempt bigint,
    open_digest text COLLATE "C",
    unresolved boolean NOT NULL,
    process text COLLATE "C",
    due bigint,
    doc text NOT NULL
);
CREATE INDEX runs_created ON runs (created, place);
CREATE INDEX runs_status ON runs (status, created, place);
CREATE INDEX runs_risk ON runs (risk_level, created, place);
CREATE INDEX runs_tool ON runs (left(tool_name, 200), created, place);
CREATE INDEX runs_session ON runs (left(source_session_id, 200), created, place)
    WHERE source_session_id IS NOT NULL;
CREATE INDEX runs_plan ON runs (plan_id, created, place) WHERE plan_id IS NOT NULL;
-- At most once: two processes cannot both open the same attempt at a call.
CREATE UNIQUE INDEX runs_call ON runs (call_key, attempt) WHERE call_key IS NOT NULL;
CREATE INDEX runs_open ON runs (open_digest, unresolved, process) WHERE open_digest IS NOT NULL;
CREATE INDEX runs_due ON runs (due) WHERE due IS NOT NULL;

CREATE TABLE contracts (
    place bigint GENERATED ALWAYS AS IDENTITY,
    id text COLLATE "C" PRIMARY KEY,
    revision bigint NOT NULL,
    created bigint NOT NULL,
    status text COLLATE "C" NOT NULL,
    risk_level text COLLATE "C",
    source_session_id text COLLATE "C",
    actor_id text COLLATE "C",
    channel_id text COLLATE "C",
    sender_id text COLLATE "C",
    doc text NOT NULL
);
CREATE INDEX contracts_created ON contracts (created, place);
CREATE INDEX contracts_status ON contracts (status, created, place);
CREATE INDEX contracts_risk ON contracts (risk_level, created, place);
CREATE INDEX contracts_session ON contracts (left(source_session_id, 200), created, place)
    WHERE source_session_id IS NOT NULL;
CREATE INDEX contracts_actor ON contracts (left(actor_id, 200), created, place)
    WHERE actor_id IS NOT NULL;
CREATE INDEX contracts_channel ON contracts (left(channel_id, 200), created, place)
    WHERE channel_id IS NOT NULL;
CREATE INDEX contracts_sender ON contracts (left(sender_id, 200), created, place)
    WHERE sender_id IS NOT NULL;

CREATE TABLE bundles (
    place bigint GENERATED ALWAYS AS IDENTITY,
    id text COLLATE "C" PRIMARY KEY,
    revision bigint NOT NULL,
    created bigint NOT NULL,
    confidence text COLLATE "C" NOT NULL,
    source_session_id text COLLATE "C",
    actor_id text COLLATE "C",
    channel_id text COLLATE "C",
    harness_contract_id text COLLATE "C",
    learning_proposal_id text COLLATE "C",
    doc text NOT NULL
);
CREATE INDEX bundles_created ON bundles (created, place);
CREATE INDEX bundles_confidence ON bundles (confidence, created, place);
CREATE INDEX bundles_session ON bundles (left(source_session_id, 200), created, place)
    WHERE source_session_id IS NOT NULL;
CREATE INDEX bundles_actor ON bundles (left(actor_id, 200), created, place)
    WHERE actor_id IS NOT NULL;
CREATE INDEX bundles_channel ON bundles (left(channel_id, 200), created, place)
    WHERE channel_id IS NOT NULL;
CREATE INDEX bundles_contract ON bundles (left(harness_contract_id, 200), created, place)
    WHERE harness_contract_id IS NOT NULL;
CREATE INDEX bundles_proposal ON bundles (left(learning_proposal_id, 200), created, place)
    WHERE learning_proposal_id IS NOT NULL;

CREATE TABLE ledger (
    place bigint GENERATED ALWAYS AS IDENTITY,
    id text COLLATE "C" PRIMARY KEY,
    revision bigint NOT NULL,
    created bigint NOT NULL,
    decision text COLLATE "C" NOT NULL,
    status text COLLATE "C" NOT NULL,
    tool_name text COLLATE "C",
    action_type text COLLATE "C",
    risk_level text COLLATE "C" NOT NULL,
    scope text COLLATE "C" NOT NULL,
    session_id text COLLATE "C",
    actor_id text COLLATE "C",
    channel_id text COLLATE "C",
    decided_by text COLLATE "C",
    run_id text COLLATE "C",
    grant_id text COLLATE "C",
    is_grant boolean NOT NULL,
    doc text NOT NULL
);
CREATE INDEX ledger_created ON ledger (created, place);
CREATE INDEX ledger_decision ON ledger (decision, created, place);
CREATE INDEX ledger_status ON ledger (status, created, place);
CREATE INDEX ledger_tool ON ledger (left(tool_name, 200), created, place);
CREATE INDEX ledger_action ON ledger (left(action_type, 200), created, place);
CREATE INDEX ledger_risk ON ledger (risk_level, created, place);
CREATE INDEX ledger_scope ON ledger (scope, created, place);
CREATE INDEX ledger_session ON ledger (left(session_id, 200), created, place)
    WHERE session_id IS NOT NULL;
CREATE INDEX ledger_actor ON ledger (left(actor_id, 200), created, place)
    WHERE actor_id IS NOT NULL;
CREATE INDEX ledger_channel ON ledger (left(channel_id, 200), created, place)
    WHERE channel_id IS NOT NULL;
CREATE INDEX ledger_decider ON ledger (left(decided_by, 200), created, place);
CREATE INDEX ledger_run ON ledger (run_id, created, place) WHERE run_id IS NOT NULL;
CREATE INDEX ledger_use ON ledger (grant_id, created, place) WHERE grant_id IS NOT NULL;
CREATE INDEX ledger_grants ON ledger (is_grant, created, place);
CREATE INDEX ledger_live_grants ON ledger (created, place) WHERE is_grant AND status = 'active';

CREATE TABLE tags (
    place bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    owner text COLLATE "C" NOT NULL,
    tag text COLLATE "C" NOT NULL,
    created bigint NOT NULL,
    id text COLLATE "C" NOT NULL
);
CREATE INDEX tags_tag ON tags (owner, tag, created, place);

CREATE TABLE tokens (
    place bigint GENERATED ALWAYS AS IDENTITY,
    id text COLLATE "C" PRIMARY KEY,
    revision bigint NOT NULL,
    created bigint NOT NULL,
    name text COLLATE "C" NOT NULL,
    live_name text COLLATE "C",
    secret_hash text COLLATE "C" NOT NULL,
    doc text NOT NULL
);
CREATE UNIQUE INDEX tokens_name ON tokens (live_name);
CREATE UNIQUE INDEX tokens_secret ON tokens (secret_hash);

-- The Merkle tree. A row holds the hashes of the larger subtrees that end with event `size`.
CREATE TABLE tree (size bigint PRIMARY KEY, hashes bytea NOT NULL);

CREATE TABLE checkpoints (
    size bigint NOT NULL,
    key text COLLATE "C" NOT NULL,
    note text NOT NULL,
    PRIMARY KEY (size, key)
);

-- The tables from here on hold work in progress. They are not evidence, and not in the journal.

CREATE TABLE outbox (
    id text COLLATE "C" PRIMARY KEY,
    endpoint text COLLATE "C" NOT NULL,
    attempts bigint NOT NULL,
    due bigint,
    body text NOT NULL
);
CREATE INDEX outbox_due ON outbox (endpoint, due);

CREATE TABLE turns (
    key text COLLATE "C" NOT NULL,
    whole boolean NOT NULL,
    claim text COLLATE "C" NOT NULL,
    run_id text COLLATE "C" NOT NULL,
    process text COLLATE "C" NOT NULL,
    until bigint NOT NULL,
    PRIMARY KEY (key, whole, claim)
);
CREATE INDEX turns_run ON turns (run_id);

CREATE TABLE leases (process text COLLATE "C" PRIMARY KEY, until bigint NOT NULL);

CREATE TABLE sessions (
    secret_hash text COLLATE "C" PRIMARY KEY,
    token_id text COLLATE "C" NOT NULL,
    expires bigint NOT NULL
);

-- What became of each writer's last batch, for a writer that lost the reply.
CREATE TABLE batches (
    writer uuid PRIMARY KEY,
    number bigint NOT NULL,
    results text[] NOT NULL,
    written timestamptz NOT NULL
);
