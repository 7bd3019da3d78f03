-- Finds the runs of a task.

ALTER TABLE runs ADD COLUMN task_id text COLLATE "C";

CREATE INDEX runs_task ON runs (task_id, created, place) WHERE task_id IS NOT NULL;

-- A role that is not an operator's cannot move a run into or out of a task, on top of `guard`.
CREATE FUNCTION guard_task(change jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    item jsonb := jsonb_path_query_first(change, '$.records[*] ? (@.table == "runs")');
    task text := parsed(item->>'doc')->>'taskId';
BEGIN
    PERFORM require(task IS NOT DISTINCT FROM item->>'task_id' AND NOT EXISTS (
        SELECT FROM runs WHERE id = item->>'id' AND task_id IS DISTINCT FROM task
    ), 'move a run to another task');
END
$$;
