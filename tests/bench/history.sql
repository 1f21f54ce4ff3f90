-- Adds COPIES runs of closed pull requests, over ten stacks, to a database that holds one run.
BEGIN;
CREATE TEMP TABLE numbers AS
    WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < COPIES) SELECT n FROM up;

CREATE TEMP TABLE new_revisions AS SELECT revisions.* FROM numbers, revisions WHERE id = 1;
UPDATE new_revisions SET id = rowid + 1, pull = rowid, commit_sha = lower(hex(randomblob(20))), standing = 'closed';
INSERT INTO revisions SELECT * FROM new_revisions;

CREATE TEMP TABLE new_runs AS SELECT runs.* FROM numbers, runs WHERE id = 1;
UPDATE new_runs SET id = rowid + 1, revision_id = rowid + 1, kind = 'pull', swept = 1, plan_used = 0,
    stack = 's' || (rowid % 10), spec = json_set(spec, '$.name', 's' || (rowid % 10)),
    state = CASE WHEN rowid % 7 = 0 THEN 'failed' ELSE 'planned' END;
INSERT INTO runs SELECT * FROM new_runs;

INSERT INTO stages (run_id, name, status, started_at, finished_at, summary)
    SELECT n + 1, name, status, started_at, finished_at, summary FROM numbers, stages WHERE run_id = 1;

CREATE TEMP TABLE new_audit AS SELECT audit.* FROM numbers, audit WHERE run_id = 1;
UPDATE new_audit SET id = rowid + 100, run_id = rowid % COPIES + 2;
INSERT INTO audit SELECT * FROM new_audit;

UPDATE sequences SET value = COPIES + 1 WHERE name IN ('runs', 'revisions');
UPDATE sequences SET value = (SELECT MAX(id) FROM audit) WHERE name = 'audit';
COMMIT;
