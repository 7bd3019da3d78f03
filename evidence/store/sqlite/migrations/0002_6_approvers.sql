-- A second digest or call key by which a repeat of a call finds its run. No earlier run has one.

ALTER TABLE runs ADD COLUMN alias TEXT;
CREATE INDEX runs_alias ON runs (alias) WHERE alias IS NOT NULL;
