-- Pauses, and the totals of budgets. See tables.py and totals.py.

ALTER TABLE ledger ADD COLUMN is_pause boolean;
ALTER TABLE ledger ADD COLUMN paused_tools text COLLATE "C";
CREATE INDEX ledger_pauses ON ledger (is_pause, created, place) WHERE is_pause IS NOT NULL;
CREATE INDEX ledger_live_pauses ON ledger (coalesce(session_id, ''))
    WHERE is_pause AND status = 'active';

CREATE TABLE totals (
    key text COLLATE "C" PRIMARY KEY,
    budget text COLLATE "C" NOT NULL,
    holder text COLLATE "C",
    used numeric NOT NULL,
    touched bigint NOT NULL
);
CREATE INDEX totals_budget ON totals (budget, touched);

CREATE TABLE charges (
    key text COLLATE "C" NOT NULL,
    at bigint NOT NULL,
    run_id text COLLATE "C" NOT NULL,
    amount numeric NOT NULL CHECK (amount BETWEEN 0 AND 1e60),
    PRIMARY KEY (key, at, run_id)
);

-- The roles that were given their rights before this format.
DO $$
DECLARE
    reader text;
BEGIN
    FOR reader IN
        SELECT grantee::regrole::text FROM pg_class, aclexplode(relacl)
        WHERE oid = 'runs'::regclass AND privilege_type = 'SELECT' AND grantee NOT IN (0, relowner)
    LOOP
        EXECUTE format('GRANT SELECT ON totals, charges TO %s', reader);
    END LOOP;
END
$$;

-- A batch takes these before any other lock, in one order, so that two batches do not each wait
-- for the other's totals. Totals share 64 locks, as the server has room for only so many.
-- A pause waits for the starts that are under way, so that none commits after it.
CREATE FUNCTION lock_limits(keys text[], pauses boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    space int := 'totals'::regclass::oid::int;
    number int;
BEGIN
    IF pauses THEN
        PERFORM pg_advisory_xact_lock(space, -1);
    ELSE
        PERFORM pg_advisory_xact_lock_shared(space, -1);
    END IF;
    IF keys <> '{}' THEN
        FOR number IN SELECT DISTINCT hashtext(key) & 63 FROM unnest(keys) AS key ORDER BY 1 LOOP
            PERFORM pg_advisory_xact_lock(space, number);
        END LOOP;
    END IF;
END
$$;

CREATE FUNCTION change_total(change jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    charge charges;
    was numeric;
    gone numeric;
    total numeric;
BEGIN
    charge := jsonb_populate_record(charge, change);
    PERFORM pg_advisory_xact_lock('totals'::regclass::oid::int, hashtext(charge.key) & 63);
    SELECT used INTO was FROM totals WHERE key = charge.key;
    total := coalesce(was, 0);
    IF change->'since' <> 'null' THEN
        WITH lapsed AS (
            DELETE FROM charges WHERE key = charge.key AND at <= (change->>'since')::bigint
            RETURNING amount
        )
        SELECT total - coalesce(sum(amount), 0) INTO total FROM lapsed;
    END IF;
    IF total > (change->>'at_most')::numeric THEN
        RAISE unique_violation;
    END IF;
    IF change->>'action' = 'add' THEN
        INSERT INTO charges SELECT charge.*;
        total := total + charge.amount;
    ELSIF change->>'action' = 'remove' THEN
        DELETE FROM charges WHERE (key, at, run_id) = (charge.key, charge.at, charge.run_id)
        RETURNING amount INTO gone;
        total := total - coalesce(gone, 0);
    END IF;
    IF change->>'action' = 'add' OR total <> was THEN
        INSERT INTO totals VALUES (
            charge.key, change->>'budget', change->>'holder', total, (change->>'touched')::bigint
        )
        ON CONFLICT (key) DO UPDATE SET used = excluded.used, touched = excluded.touched;
    END IF;
END
$$;

CREATE FUNCTION is_paused(tool text, session text, actor text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM ledger
        WHERE is_pause AND status = 'active' AND coalesce(session_id, '') IN ('', session)
            AND coalesce(actor_id, '') IN ('', actor) AND tool LIKE paused_tools ESCAPE '#'
    );
END
$$;

CREATE FUNCTION is_used_up(entry jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF entry#>>'{grant,maxUses}' IS NULL THEN
        RETURN false;
    END IF;
    PERFORM lock_limits(ARRAY[entry->>'id' || '/0/'], false);
    RETURN (entry#>>'{grant,maxUses}')::bigint
        <= (SELECT count(*) FROM ledger WHERE grant_id = entry->>'id');
END
$$;

CREATE OR REPLACE FUNCTION guard_entry(item jsonb, run jsonb, starts boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    entry jsonb := parsed(item->>'doc');
    label text[] := ARRAY['status', 'revision', 'updatedAtUtc'];
    old jsonb;
BEGIN
    IF item->'revision' <> '1' THEN
        -- Whoever lists grants labels those that have run out. Its entry may have fields that
        -- the release which stored the grant did not know; those are null.
        SELECT parsed(doc) INTO old FROM ledger WHERE id = item->>'id' AND is_grant;
        PERFORM require(
            entry->>'status' = 'expired' AND item->>'status' = 'expired'
            AND jsonb_strip_nulls(entry - label) = jsonb_strip_nulls(old - label),
            'change the ledger'
        );
        IF old->>'status' <> 'active'
            OR (old->>'expiresAtUtc')::timestamptz > clock_timestamp()
            AND NOT is_used_up(old) THEN
            RAISE unique_violation;
        END IF;
        RETURN;
    END IF;
    PERFORM require(item->'is_grant' = 'false' AND entry->'grant' = 'null', 'give a grant');
    PERFORM require(
        (entry->>'decision', entry->>'source') IN (
            ('approved', 'harness_contract'),  -- an allow rule, which is no approval
            ('approved', 'approval_grant_consumed'),
            ('rejected', 'harness_contract'),
            ('rejected', 'tool_approval'),
            ('expired', 'approval_timeout'),
            ('revoked', 'manual')
        )
        AND (entry->>'source' <> 'harness_contract' OR entry->>'decidedBy' = 'policy')
        AND entry->'runId' = run->'id'
        AND item->'run_id' = run->'id'
        AND item->'decision' = entry->'decision',
        'enter that decision in the ledger'
    );
    IF entry->>'source' = 'approval_grant_consumed' THEN
        -- So a use is spent as it is made, and no waiting caller can ever find one.
        PERFORM require(starts, 'use a grant without starting the call');
        PERFORM guard_use(entry, run);
    END IF;
END
$$;

-- What an agent's role may not do about pauses, budgets and the uses of grants. Which budgets
-- there are is in the agent's own settings, so no charge can be demanded of it.
CREATE FUNCTION guard_limits(change jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    run jsonb := jsonb_path_query_first(change, '$.records[*] ? (@.table == "runs")');
    doc jsonb := parsed(run->>'doc');
    item jsonb;
    entry jsonb;
BEGIN
    IF run->>'status' = 'executing' AND NOT EXISTS (
        SELECT FROM runs WHERE id = run->>'id' AND status <> 'awaiting_approval'
    ) THEN
        PERFORM lock_limits('{}', false);
        PERFORM require(
            NOT is_paused(lower(doc->>'toolName'), doc->>'sourceSessionId', doc->>'actorId'),
            'start a call that is paused'
        );
    END IF;
    FOR item IN SELECT jsonb_array_elements(change->'totals') LOOP
        PERFORM require(item->'run_id' = run->'id', 'change what another run has used of a budget');
        PERFORM require(
            item->>'action' <> 'remove' OR run->>'status' <> 'verified' OR doc->'charges' @>
                jsonb_build_array(jsonb_build_object(
                    'key', item->'key', 'budget', '{"count": "failures"}'::jsonb
                )),
            'free what a verified call has used'
        );
        PERFORM require(
            item->'since' = 'null'
            OR split_part(item->>'key', '/', 2)::bigint BETWEEN 1 AND
                (extract(epoch FROM clock_timestamp()) + 5) * 1000000 - (item->>'since')::bigint,
            'free a budget before its time'
        );
    END LOOP;
    FOR item IN SELECT jsonb_path_query(change, '$.records[*] ? (@.table == "ledger")') LOOP
        entry := parsed(item->>'doc');
        PERFORM require(
            coalesce(entry->'pause', 'null') = 'null' AND item->>'is_pause' IS NULL, 'pause calls'
        );
        PERFORM require(
            item->>'grant_id' IS NOT DISTINCT FROM entry->>'grantId', 'hide the use of a grant'
        );
        IF (SELECT is_used_up(parsed(ledger.doc)) FROM ledger WHERE id = entry->>'grantId') THEN
            RAISE unique_violation;  -- as in any race: the caller looks again
        END IF;
    END LOOP;
END
$$;

CREATE OR REPLACE FUNCTION apply_change(change jsonb, trusted boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    item jsonb;
    event jsonb := change->'event';
    call jsonb := change->'start';
    stands boolean;
BEGIN
    -- An older process never looks at the format again, and knows no budget, pause or quorum.
    IF strpos(event->>'doc', '"format":') = 0 THEN
        RAISE data_exception USING MESSAGE =
            'a newer version of pev has upgraded the store. Restart this process on that version';
    END IF;
    IF change ? 'together_with' THEN
        PERFORM apply_change(change->'together_with', trusted);
    END IF;
    FOR item IN SELECT jsonb_array_elements(change->'unchanged') LOOP
        EXECUTE format(
            'SELECT true FROM %I WHERE id = $1 AND revision = $2 FOR SHARE', item->>'table'
        ) INTO stands USING item->>'id', (item->>'revision')::bigint;
        IF stands IS NULL THEN
            RAISE unique_violation;
        END IF;
    END LOOP;
    IF call IS NOT NULL AND is_paused(call->>'tool', call->>'session_id', call->>'actor_id') THEN
        RAISE unique_violation;
    END IF;
    IF NOT trusted THEN
        -- Each guard reads the run anew, and would take another's change for this one's.
        PERFORM FROM runs WHERE id = event->>'subject' FOR NO KEY UPDATE;
        PERFORM guard(change);
        PERFORM guard_task(change);
        PERFORM guard_approvers(change);
        PERFORM guard_limits(change);
    END IF;
    FOR item IN SELECT jsonb_array_elements(change->'totals') LOOP
        PERFORM change_total(item);
    END LOOP;
    FOR item IN SELECT jsonb_array_elements(change->'records') LOOP
        PERFORM put_record(item);
    END LOOP;
    FOR item IN SELECT jsonb_array_elements(change->'tags') LOOP
        INSERT INTO tags (owner, tag, created, id)
        VALUES (item->>'owner', item->>'tag', (item->>'created')::bigint, item->>'id');
    END LOOP;
    FOR item IN SELECT jsonb_array_elements(change->'messages') LOOP
        INSERT INTO outbox (id, endpoint, attempts, due, body)
        VALUES (item->>'id', item->>'endpoint', 0, (item->>'due')::bigint, item->>'body');
    END LOOP;
    IF change->'ends_turn' = 'true' THEN
        DELETE FROM turns WHERE run_id = event->>'subject';
    END IF;
    -- Last, so that an event arrives after those of every commit that this one waited for.
    INSERT INTO arrivals (subject, kind, hash, doc) VALUES (
        event->>'subject', event->>'kind',
        sha256(decode('00', 'hex') || convert_to(event->>'doc', 'UTF8')), event->>'doc'
    );
END
$$;
