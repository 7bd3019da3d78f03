-- What a role that is not an operator's may commit. The guard judges documents, because those are
-- what pev acts on. It only narrows: which steps a run takes is for the run's machine to say.

-- Whoever may open browser sessions can act as any operator, so that right marks the role.
CREATE FUNCTION is_operator() RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT has_table_privilege(session_user, 'sessions', 'INSERT')
$$;

-- jsonb cannot hold a NUL. No key or word that the guard looks for has one.
CREATE FUNCTION parsed(doc text) RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT replace(doc, E'\\u0000', E'\\u0001')::jsonb
$$;

CREATE FUNCTION require(holds boolean, what text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF holds IS NOT TRUE THEN
        RAISE insufficient_privilege USING MESSAGE = what;
    END IF;
END
$$;

-- The argument patterns are left to the agent's process, which alone has the true arguments.
CREATE FUNCTION guard_use(entry jsonb, run jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    given jsonb;
    glob text;
BEGIN
    SELECT parsed(doc) INTO given FROM ledger WHERE id = entry->>'grantId' AND is_grant FOR SHARE;
    PERFORM require(FOUND, 'use a grant that no operator gave');
    IF given->>'status' <> 'active'
        OR (given->>'expiresAtUtc')::timestamptz <= clock_timestamp() THEN
        RAISE unique_violation;  -- as in any race: the caller looks again, and finds no grant
    END IF;
    glob := given#>>'{grant,tool}';
    PERFORM require(
        run->>'kind' = 'call'
        AND run->>'riskLevel' <> 'critical'
        AND run->'needsPerson' = 'false'
        AND entry->'decidedBy' = given->'decidedBy'
        AND given#>'{grant,sessionId}' IN ('null', run->'sourceSessionId')
        AND given#>'{grant,actorId}' IN ('null', run->'actorId')
        -- LIKE has no sets, and folds only ASCII as Python does.
        AND (
            glob ~ '[^ -~]|[[]' OR (run->>'toolName') ~ '[^ -~]'
            OR run->>'toolName' ILIKE
                translate(regexp_replace(glob, '([#%_])', E'#\\1', 'g'), '*?', '%_') COLLATE "C"
                ESCAPE '#'
        ),
        'use a grant for a call that it does not cover'
    );
END
$$;

CREATE FUNCTION guard_entry(item jsonb, run jsonb, starts boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    entry jsonb := parsed(item->>'doc');
    label text[] := ARRAY['status', 'revision', 'updatedAtUtc'];
    old jsonb;
BEGIN
    IF item->'revision' <> '1' THEN
        -- Whoever lists grants labels those whose time is up.
        SELECT parsed(doc) INTO old FROM ledger WHERE id = item->>'id' AND is_grant;
        PERFORM require(
            entry->>'status' = 'expired' AND item->>'status' = 'expired'
            AND entry - label = old - label,
            'change the ledger'
        );
        IF old->>'status' <> 'active'
            OR (old->>'expiresAtUtc')::timestamptz > clock_timestamp() THEN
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

-- Says whether this change starts the run's tool.
CREATE FUNCTION guard_run(item jsonb, run jsonb, uses_grant boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    old jsonb;
    was text := 'awaiting_approval';
    becomes text := run->>'status';
    starts boolean;
BEGIN
    IF item->'revision' <> '1' THEN
        SELECT parsed(doc) INTO old FROM runs
        WHERE id = item->>'id' AND revision = (item->>'revision')::bigint - 1;
        IF NOT FOUND THEN
            RAISE unique_violation;
        END IF;
        was := old->>'status';
    END IF;
    starts := becomes = 'executing' AND was = 'awaiting_approval';
    PERFORM require(
        item->>'status' = becomes AND item->'plan_id' = run->'planId'
        AND item->'call_key' IN ('null', run->'callKey')
        AND CASE
            WHEN was = 'awaiting_approval'
                THEN becomes IN ('awaiting_approval', 'executing', 'rejected', 'cancelled')
            WHEN was IN ('rejected', 'rolled_back') THEN becomes = was
            ELSE becomes = was OR becomes NOT IN ('planned', 'awaiting_approval', 'executing')
        END,
        'reopen a run, or skip its gate'
    );
    PERFORM require(run->'resolution' IN ('null', old->'resolution'), 'resolve a run');
    IF run->'approved' = 'true' AND old->'approved' IS DISTINCT FROM 'true' THEN
        PERFORM require(
            starts AND (uses_grant OR old IS NULL AND EXISTS (
                SELECT FROM ledger JOIN runs AS plan ON plan.id = ledger.run_id
                WHERE plan.id = run->>'planId' AND plan.status IN ('executing', 'escalated')
                    AND parsed(plan.doc)->>'kind' = 'plan' AND ledger.decision = 'approved'
                    AND parsed(ledger.doc)->>'source' = 'tool_approval'
            )),
            'approve a run'
        );
    END IF;
    PERFORM require(
        run->'approved' = 'true' OR run->'approvalRequired' = 'false'
        OR becomes IN ('awaiting_approval', 'rejected', 'cancelled'),
        'start a call that has no operator''s approval'
    );
    IF old IS NOT NULL THEN
        PERFORM require(bool_and(run->name IS NOT DISTINCT FROM old->name), 'change a request')
        FROM unnest(ARRAY[
            'kind', 'toolName', 'goal', 'riskLevel', 'arguments', 'argumentDigest', 'callKey',
            'attempt', 'directory', 'planId', 'position', 'harnessContractId', 'sourceSessionId',
            'actorId', 'approvalRequired', 'needsPerson', 'expiresAtUtc', 'prunedAtUtc'
        ]) AS name;
    END IF;
    RETURN starts;
END
$$;

CREATE FUNCTION guard(change jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    event jsonb := parsed(change#>>'{event,doc}');
    written jsonb := '[]';
    uses_grant boolean := false;
    starts boolean := false;
    item jsonb;
    doc jsonb;
    run jsonb;
BEGIN
    FOR item IN SELECT jsonb_array_elements(change->'records') LOOP
        PERFORM require(item->>'table' <> 'tokens', 'make or revoke a token');
        IF item->>'table' IN ('runs', 'ledger') THEN
            doc := parsed(item->>'doc');
            PERFORM require(
                doc->'id' = item->'id' AND doc->'revision' = item->'revision'
                AND jsonb_typeof(item->'revision') = 'number',
                'store a document under another''s id'
            );
            uses_grant := uses_grant OR coalesce(
                item->>'table' = 'ledger' AND doc->>'source' = 'approval_grant_consumed', false
            );
        END IF;
        written := written || jsonb_build_object(
            'table', item->'table', 'id', item->'id', 'revision', item->'revision',
            'sha256', encode(sha256(convert_to(item->>'doc', 'UTF8')), 'hex')
        );
    END LOOP;
    FOR item IN SELECT jsonb_path_query(change, '$.records[*] ? (@.table == "runs")') LOOP
        PERFORM require(run IS NULL AND item->'id' = event->'subject', 'change several runs');
        run := parsed(item->>'doc');
        starts := guard_run(item, run, uses_grant);
    END LOOP;
    FOR item IN SELECT jsonb_path_query(change, '$.records[*] ? (@.table == "ledger")') LOOP
        PERFORM guard_entry(item, run, starts);
    END LOOP;
    PERFORM require(
        written <> '[]' AND event->'records' = written
        AND event->'subject' = change#>'{event,subject}' AND event->'kind' = change#>'{event,kind}'
        AND event->>'kind' NOT IN (
            'approved', 'granted', 'revoked', 'resolved', 'pruned', 'token_created', 'token_revoked'
        ),
        'enter that event in the journal'
    );
    PERFORM require(NOT EXISTS (
        SELECT FROM jsonb_array_elements(change->'tags') AS tag
        WHERE NOT written @> jsonb_build_array(
            jsonb_build_object('table', tag->'owner', 'id', tag->'id', 'revision', 1)
        )
    ), 'tag another record');
END
$$;
