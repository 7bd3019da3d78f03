-- The only ways to write evidence. They run with the owner's rights, so no other role needs any.
-- A session keeps a function's plans, so none may be a scan chosen while its table was small.

-- A compare-and-set on the revision. Losing one is reported like taking a key that is taken.
CREATE FUNCTION put_record(item jsonb) RETURNS void LANGUAGE plpgsql AS $$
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
                due = run.due, doc = run.doc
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

CREATE FUNCTION apply_change(change jsonb, trusted boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    item jsonb;
    event jsonb := change->'event';
    stands boolean;
BEGIN
    FOR item IN SELECT jsonb_array_elements(change->'unchanged') LOOP
        EXECUTE format(
            'SELECT true FROM %I WHERE id = $1 AND revision = $2 FOR SHARE', item->>'table'
        ) INTO stands USING item->>'id', (item->>'revision')::bigint;
        IF stands IS NULL THEN
            RAISE unique_violation;
        END IF;
    END LOOP;
    IF NOT trusted THEN
        PERFORM guard(change);
    END IF;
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

-- Applies each change wholly or not at all, and returns for each NULL or its SQLSTATE and message.
-- Sent again, a batch waits for its first sending to end and returns what that one did.
CREATE FUNCTION commit_batch(known_salt bytea, sender uuid, batch bigint, changes text[])
RETURNS text[] LANGUAGE plpgsql SECURITY DEFINER
SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
DECLARE
    trusted boolean := is_operator();
    outcomes text[] := '{}';
    last batches;
    change text;
BEGIN
    IF NOT EXISTS (SELECT FROM store WHERE salt = known_salt) THEN
        RAISE EXCEPTION 'it is no longer the store that this process opened';
    END IF;
    IF batch = 1 THEN
        DELETE FROM batches WHERE writer IN (
            SELECT writer FROM batches WHERE written < now() - interval '1 day'
            FOR UPDATE SKIP LOCKED
        );
    END IF;
    INSERT INTO batches VALUES (sender, 0, '{}', now())
    ON CONFLICT (writer) DO UPDATE SET written = now() RETURNING * INTO last;
    IF last.number = batch THEN
        RETURN last.results;
    ELSIF last.number > batch THEN
        RAISE EXCEPTION 'its writer has given this batch up';
    END IF;
    FOREACH change IN ARRAY changes LOOP
        BEGIN
            PERFORM apply_change(change::jsonb, trusted);
            outcomes := array_append(outcomes, NULL);
        EXCEPTION WHEN integrity_constraint_violation OR insufficient_privilege OR data_exception
            OR program_limit_exceeded THEN
            outcomes := array_append(outcomes, SQLSTATE || SQLERRM);
        END;
    END LOOP;
    UPDATE batches SET number = batch, results = outcomes WHERE writer = sender;
    RETURN outcomes;
END
$$;

-- Moves the events that have arrived into the journal, and returns its size. Only those who
-- number queue on the lock; no commit does. NOTIFY is here too, since it takes a lock of its own.
CREATE FUNCTION number_events() RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER
SET search_path FROM CURRENT SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    PERFORM FROM arrivals ORDER BY place LIMIT 1;
    IF FOUND THEN
        PERFORM pg_advisory_xact_lock('journal'::regclass::oid::int, 0);
        WITH moved AS (DELETE FROM arrivals WHERE place > 0 RETURNING *)
        INSERT INTO journal (seq, subject, kind, hash, doc)
        SELECT (SELECT coalesce(max(seq), 0) FROM journal) + row_number() OVER (ORDER BY place),
            subject, kind, hash, doc
        FROM moved;
        IF FOUND THEN
            PERFORM pg_notify(current_schema(), '');
        END IF;
    END IF;
    RETURN (SELECT coalesce(max(seq), 0) FROM journal);
END
$$;

-- Takes all the keys, or returns a turn that is in the way. The locks clash just as the turns
-- would, so takers of unrelated paths do not wait for each other.
CREATE FUNCTION take_turn(keys text[], wholes boolean[], own text[], taker turns)
RETURNS SETOF turns LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    space int := 'turns'::regclass::oid::int;
    wanted record;
BEGIN
    IF cardinality(keys) > 32 THEN  -- the server has room for only so many locks
        PERFORM pg_advisory_xact_lock(space, -1);
    ELSE
        PERFORM pg_advisory_xact_lock_shared(space, -1);
        FOR wanted IN
            SELECT hashtext(key) & 2147483647 AS number, bool_or(whole) AS whole
            FROM unnest(keys, wholes) AS given (key, whole) GROUP BY 1 ORDER BY 1
        LOOP
            IF wanted.whole THEN
                PERFORM pg_advisory_xact_lock(space, wanted.number);
            ELSE
                PERFORM pg_advisory_xact_lock_shared(space, wanted.number);
            END IF;
        END LOOP;
    END IF;
    RETURN QUERY
        SELECT turns.* FROM unnest(keys, wholes) AS given (key, whole)
        JOIN turns ON turns.key = given.key AND turns.whole >= (NOT given.whole)
        WHERE turns.claim <> ALL (own) LIMIT 1;
    IF NOT FOUND THEN
        INSERT INTO turns (key, whole, claim, run_id, process, until)
        SELECT key, whole, taker.claim, taker.run_id, taker.process, taker.until
        FROM unnest(keys, wholes) AS given (key, whole)
        ON CONFLICT (key, whole, claim) DO UPDATE
        SET run_id = excluded.run_id, process = excluded.process, until = excluded.until;
    END IF;
END
$$;

REVOKE ALL ON FUNCTION commit_batch, number_events FROM PUBLIC;
