-- Pauses, and the totals of budgets. See tables.py and totals.py. Amounts are decimal text.

ALTER TABLE ledger ADD COLUMN is_pause INTEGER;
ALTER TABLE ledger ADD COLUMN paused_tools TEXT;
CREATE INDEX ledger_pauses ON ledger (is_pause, created) WHERE is_pause IS NOT NULL;
CREATE INDEX ledger_live_pauses ON ledger (coalesce(session_id, ''))
    WHERE is_pause AND status = 'active';

CREATE TABLE totals (
    key TEXT PRIMARY KEY,
    budget TEXT NOT NULL,
    holder TEXT,
    used TEXT NOT NULL,
    touched INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX totals_budget ON totals (budget, touched);

CREATE TABLE charges (
    key TEXT NOT NULL,
    at INTEGER NOT NULL,
    run_id TEXT NOT NULL,
    amount TEXT NOT NULL,
    PRIMARY KEY (key, at, run_id)
) WITHOUT ROWID;
