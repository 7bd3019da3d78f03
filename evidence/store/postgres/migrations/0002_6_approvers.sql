-- A second digest or call key by which a repeat of a call finds its run. No earlier run has one.

ALTER TABLE runs ADD COLUMN alias text COLLATE "C";
CREATE INDEX runs_alias ON runs (alias) WHERE alias IS NOT NULL;

-- Whether these people make up a quorum. As in guard_use, a glob that LIKE cannot express is
-- left to the agent's process.
CREATE FUNCTION meets(quorum jsonb, people text[]) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(bool_and((needed->>'count')::int <= (
        SELECT count(DISTINCT lower(btrim(person))) FROM unnest(people) AS person
        WHERE lower(btrim(person)) NOT IN (
            SELECT lower(btrim(name)) FROM jsonb_array_elements_text(quorum->'excluded') AS name
        ) AND (needed->'names' = '[]' OR EXISTS (
            SELECT FROM jsonb_array_elements_text(needed->'names') AS glob
            WHERE glob ~ '[^ -~]|[[]|  ' OR person ~ '[^ -~]|  ' OR btrim(person) ILIKE translate(
                regexp_replace(btrim(glob), '([#%_])', E'#\\1', 'g'), '*?', '%_'
            ) COLLATE "C" ESCAPE '#'
        ))
    )), true)
    FROM jsonb_array_elements(quorum->'groups') AS needed
$$;

-- What a role that is not an operator's may do with quorums, votes and edits, on top of `guard`.
-- A run that an earlier release wrote lacks these keys.
CREATE FUNCTION guard_approvers(change jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    item jsonb := jsonb_path_query_first(change, '$.records[*] ? (@.table == "runs")');
    blank jsonb := '{"quorum": null, "votes": [], "edit": null, "replacedBy": null,
        "idempotencyKey": null, "approved": false}';
    run jsonb := blank || parsed(item->>'doc');
    old jsonb;
    plan jsonb;
    people text[];
BEGIN
    PERFORM require(
        change#>>'{event,kind}' NOT IN ('voted', 'edited'), 'enter that event in the journal'
    );
    IF item IS NULL THEN
        RETURN;
    ELSIF item->'revision' <> '1' THEN
        SELECT blank || parsed(doc) INTO old FROM runs WHERE id = item->>'id';
        PERFORM require(bool_and(run->name = old->name), 'change a quorum, a vote or an edit')
        FROM unnest(ARRAY['quorum', 'votes', 'edit', 'replacedBy', 'idempotencyKey']) AS name;
    ELSE
        SELECT blank || parsed(doc) INTO plan FROM runs WHERE id = run->>'planId';
        PERFORM require(
            run->'votes' = '[]' OR run->'votes' = plan->'votes' AND run->'approved' = 'true',
            'vote'
        );
        -- A later attempt at a changed call keeps the change.
        PERFORM require(run->'replacedBy' = 'null' AND (run->'edit' = 'null' OR EXISTS (
            SELECT FROM runs WHERE id = run#>>'{edit,runId}' AND EXISTS (
                SELECT FROM runs AS changed
                WHERE changed.id = parsed(runs.doc)->>'replacedBy'
                    AND parsed(changed.doc)->'edit' = run->'edit'
            )
        )), 'change a call''s arguments');
    END IF;
    IF run->'quorum' = 'null' OR run->'approved' <> 'true' OR old->'approved' = 'true' THEN
        RETURN;
    END IF;
    -- `guard` has let it through for a grant's use, or else for its plan's approval.
    SELECT array_agg(entry->>'decidedBy') INTO people
    FROM jsonb_path_query(change, '$.records[*] ? (@.table == "ledger")') AS written,
        parsed(written->>'doc') AS entry
    WHERE entry->>'source' = 'approval_grant_consumed';
    IF people IS NULL THEN
        SELECT array_agg(decided_by) INTO people FROM ledger
        WHERE run_id = run->>'planId' AND decision = 'approved'
            AND parsed(doc)->>'source' = 'tool_approval';
    END IF;
    PERFORM require(meets(run->'quorum', people), 'approve a run without its quorum');
END
$$;
