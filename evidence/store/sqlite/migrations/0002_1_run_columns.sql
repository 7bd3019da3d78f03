-- Columns that find runs by actor, by their need to be resolved, and by what the overview counts.
-- They are filled as tables.py derives them. A flag is 1 or NULL.

ALTER TABLE runs ADD COLUMN actor_id TEXT;
ALTER TABLE runs ADD COLUMN to_resolve INTEGER;
ALTER TABLE runs ADD COLUMN asked INTEGER;
ALTER TABLE runs ADD COLUMN effect_checked INTEGER;
ALTER TABLE runs ADD COLUMN ever_failed INTEGER;

UPDATE runs SET
    -- A contract's column has the exact text, where json_extract would stop at a NUL.
    actor_id = coalesce(
        (SELECT actor_id FROM contracts WHERE id = harness_contract_id AND plan_id IS NULL),
        json_extract(doc, '$.actorId')
    ),
    to_resolve = nullif(
        status = 'escalated' AND json_extract(doc, '$.reasonCode') IS NOT 'verification_off'
        OR status IN ('cancelled', 'failed') AND json_extract(doc, '$.unresolved'), 0
    ),
    asked = nullif(
        coalesce(json_extract(doc, '$.expiresAtUtc'), json_extract(doc, '$.prompt')) IS NOT NULL, 0
    ),
    effect_checked = nullif(
        status = 'verified' AND json_extract(doc, '$.verification.status') = 'passed'
        AND json_extract(doc, '$.verification.effectChecked'), 0
    ),
    ever_failed = nullif(
        'failed' IN (
            status, json_extract(doc, '$.resolution'), json_extract(doc, '$.verification.status')
        )
        OR 'failed' IN (
            SELECT json_extract(value, '$.status') FROM json_each(doc, '$.earlierVerifications')
        ), 0
    )
WHERE json_valid(doc);

CREATE INDEX runs_actor ON runs (actor_id, created) WHERE actor_id IS NOT NULL;
CREATE INDEX runs_to_resolve ON runs (to_resolve, created) WHERE to_resolve IS NOT NULL;
CREATE INDEX runs_asked ON runs (asked, created) WHERE asked IS NOT NULL;
CREATE INDEX runs_checked ON runs (effect_checked, created) WHERE effect_checked IS NOT NULL;
CREATE INDEX runs_failed ON runs (ever_failed, created) WHERE ever_failed IS NOT NULL;
