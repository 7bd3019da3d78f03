-- Columns that find runs by actor, by their need to be resolved, and by what the overview counts.
-- They are filled as tables.py derives them. A flag is true or NULL.

ALTER TABLE runs ADD COLUMN actor_id text COLLATE "C";
ALTER TABLE runs ADD COLUMN to_resolve boolean;
ALTER TABLE runs ADD COLUMN asked boolean;
ALTER TABLE runs ADD COLUMN effect_checked boolean;
ALTER TABLE runs ADD COLUMN ever_failed boolean;

UPDATE runs SET (actor_id, to_resolve, asked, effect_checked, ever_failed) = (
    SELECT
        -- A contract's column has the exact text, where `parsed` would change a NUL.
        coalesce(
            (SELECT actor_id FROM contracts WHERE id = harness_contract_id AND plan_id IS NULL),
            run->>'actorId'
        ),
        nullif(
            status = 'escalated' AND run->>'reasonCode' IS DISTINCT FROM 'verification_off'
            OR status IN ('cancelled', 'failed') AND run->'unresolved' = 'true', false
        ),
        nullif(coalesce(run->>'expiresAtUtc', run->>'prompt') IS NOT NULL, false),
        nullif(
            status = 'verified'
            AND run->'verification' @> '{"status": "passed", "effectChecked": true}', false
        ),
        nullif(
            'failed' IN (status, run->>'resolution', run#>>'{verification,status}')
            OR run->'earlierVerifications' @> '[{"status": "failed"}]', false
        )
    FROM parsed(doc) AS run
);

CREATE INDEX runs_actor ON runs (left(actor_id, 200), created, place) WHERE actor_id IS NOT NULL;
CREATE INDEX runs_to_resolve ON runs (to_resolve, created, place) WHERE to_resolve IS NOT NULL;
CREATE INDEX runs_asked ON runs (asked, created, place) WHERE asked IS NOT NULL;
CREATE INDEX runs_checked ON runs (effect_checked, created, place) WHERE effect_checked IS NOT NULL;
CREATE INDEX runs_failed ON runs (ever_failed, created, place) WHERE ever_failed IS NOT NULL;

CREATE OR REPLACE FUNCTION put_record(item jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    is_new boolean := item->'revision' = '1';
    run runs;
    contract contracts;
    bundle bundles;
    entry ledger;
    token tokens;
BEGIN
    CASE item->>'table'
    WHEN 'runs' THEN
        run := jsonb_populate_record(run, item);
        IF is_new THEN
            INSERT INTO runs OVERRIDING USER VALUE SELECT run.*;
        ELSE
            UPDATE runs
            SET revision = run.revision, status = run.status, call_key = run.call_key,
                open_digest = run.open_digest, unresolved = run.unresolved, process = run.process,
                alias = run.alias,
                due = run.due, to_resolve = run.to_resolve, asked = run.asked,
                effect_checked = run.effect_checked, ever_failed = run.ever_failed, doc = run.doc
            WHERE id = run.id AND revision = run.revision - 1;
        END IF;
    WHEN 'contracts' THEN
        contract := jsonb_populate_record(contract, item);
        IF is_new THEN
            INSERT INTO contracts OVERRIDING USER VALUE SELECT contract.*;
        ELSE
            UPDATE contracts
            SET revision = contract.revision, status = contract.status, doc = contract.doc
            WHERE id = contract.id AND revision = contract.revision - 1;
        END IF;
    WHEN 'bundles' THEN
        bundle := jsonb_populate_record(bundle, item);
        IF is_new THEN
            INSERT INTO bundles OVERRIDING USER VALUE SELECT bundle.*;
        ELSE
            UPDATE bundles
            SET revision = bundle.revision, confidence = bundle.confidence, doc = bundle.doc
            WHERE id = bundle.id AND revision = bundle.revision - 1;
        END IF;
    WHEN 'ledger' THEN
        entry := jsonb_populate_record(entry, item);
        IF is_new THEN
            INSERT INTO ledger OVERRIDING USER VALUE SELECT entry.*;
        ELSE
            UPDATE ledger SET revision = entry.revision, status = entry.status, doc = entry.doc
            WHERE id = entry.id AND revision = entry.revision - 1;
        END IF;
    WHEN 'tokens' THEN
        token := jsonb_populate_record(token, item);
        IF is_new THEN
            INSERT INTO tokens OVERRIDING USER VALUE SELECT token.*;
        ELSE
            UPDATE tokens
            SET revision = token.revision, live_name = token.live_name, doc = token.doc
            WHERE id = token.id AND revision = token.revision - 1;
        END IF;
    END CASE;
    IF NOT FOUND THEN
        RAISE unique_violation;
    END IF;
END
$$;
