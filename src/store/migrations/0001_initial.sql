-- Every migration and query runs on SQLite and on PostgreSQL: BIGINT for flags and for times (milliseconds),
-- TEXT for the rest, and ids from `sequences`.

CREATE TABLE sequences (name TEXT PRIMARY KEY, value BIGINT NOT NULL);
INSERT INTO sequences (name, value) VALUES ('transactions', 0);

CREATE TABLE deliveries (
    id BIGINT PRIMARY KEY,
    repo TEXT NOT NULL,
    guid TEXT NOT NULL,
    commit_sha TEXT NOT NULL,
    hint TEXT NOT NULL,
    received_at BIGINT NOT NULL,
    handled BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX deliveries_unhandled ON deliveries (repo, id) WHERE handled = 0;
CREATE INDEX deliveries_by_commit ON deliveries (commit_sha);

CREATE TABLE pulls (
    repo TEXT NOT NULL,
    number BIGINT NOT NULL,
    is_open BIGINT NOT NULL,
    merge_sha TEXT,
    body TEXT NOT NULL,
    PRIMARY KEY (repo, number)
);

CREATE INDEX pulls_by_merge ON pulls (merge_sha, repo);
CREATE INDEX pulls_open ON pulls (repo, is_open, number);

CREATE TABLE revisions (
    id BIGINT PRIMARY KEY,
    repo TEXT NOT NULL,
    pull BIGINT,
    queue TEXT,
    commit_sha TEXT NOT NULL,
    base_sha TEXT,
    fork BIGINT NOT NULL,
    settings TEXT NOT NULL,
    title TEXT NOT NULL,
    author TEXT NOT NULL,
    standing TEXT NOT NULL
);
CREATE INDEX revisions_current ON revisions (repo, standing) WHERE standing = 'current';
CREATE INDEX revisions_by_pull ON revisions (repo, pull);
CREATE INDEX revisions_by_commit ON revisions (commit_sha, repo);

-- All of a revision's stacks, also those that got no run.
CREATE TABLE layouts (
    revision_id BIGINT PRIMARY KEY REFERENCES revisions (id) ON DELETE CASCADE,
    stacks TEXT NOT NULL
);

CREATE TABLE runs (
    id BIGINT PRIMARY KEY,
    revision_id BIGINT NOT NULL REFERENCES revisions (id),
    -- The revision's, for the indexes.
    in_repo TEXT NOT NULL,
    environment TEXT NOT NULL,
    stack TEXT NOT NULL,
    -- The whole stack, as the commit describes it.
    spec TEXT NOT NULL,
    kind TEXT NOT NULL,
    -- Its part in a rehearsal.
    step TEXT,
    state TEXT NOT NULL,
    plan TEXT,
    plan_used BIGINT NOT NULL DEFAULT 0,
    stop_requested BIGINT NOT NULL DEFAULT 0,
    kill_requested BIGINT NOT NULL DEFAULT 0,
    remedy TEXT,
    error TEXT,
    cause TEXT,
    outcome TEXT,
    notice TEXT,
    -- Its bundle and working files have been removed.
    swept BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL
);
CREATE INDEX runs_by_revision ON runs (revision_id);
CREATE INDEX runs_by_state ON runs (state, id);
CREATE INDEX runs_by_stack ON runs (stack, id);
CREATE INDEX runs_by_stack_and_state ON runs (stack, state, id);
CREATE INDEX runs_by_repo ON runs (in_repo, id);
CREATE INDEX runs_by_kind ON runs (kind, id);
CREATE INDEX runs_by_environment ON runs (environment, id);
CREATE INDEX runs_by_repo_and_kind ON runs (in_repo, kind, id);
CREATE INDEX runs_by_repo_and_environment ON runs (in_repo, environment, id);
CREATE INDEX runs_by_slot ON runs (environment, stack, id);
CREATE INDEX runs_unswept ON runs (id) WHERE swept = 0;

-- Each stack's place in an environment, as the ids of its deploys.
CREATE TABLE deployments (
    repo TEXT NOT NULL,
    environment TEXT NOT NULL,
    stack TEXT NOT NULL,
    latest BIGINT NOT NULL,
    settled BIGINT,
    attempted BIGINT,
    -- The newest drift check, and what the checks have found.
    checked BIGINT,
    drift TEXT,
    PRIMARY KEY (repo, environment, stack)
);

-- Until its phase is 'gone', a row is the duty to destroy what the rehearsal made.
CREATE TABLE rehearsals (
    id BIGINT PRIMARY KEY,
    repo TEXT NOT NULL,
    environment TEXT NOT NULL,
    phase TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE UNIQUE INDEX rehearsals_standing ON rehearsals (environment) WHERE phase <> 'gone';

CREATE TABLE freezes (
    repo TEXT NOT NULL,
    environment TEXT NOT NULL,
    login TEXT NOT NULL,
    reason TEXT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (repo, environment)
);

CREATE TABLE stages (
    run_id BIGINT NOT NULL REFERENCES runs (id),
    name TEXT NOT NULL,
    status TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    finished_at BIGINT,
    summary TEXT,
    PRIMARY KEY (run_id, name)
);
CREATE INDEX stages_running ON stages (run_id) WHERE status = 'running';

-- For /metrics: how many runs have had each result, and how many stages have taken each length of time.
CREATE TABLE tallies (
    measure TEXT NOT NULL,
    subject TEXT NOT NULL,
    class TEXT NOT NULL,
    amount BIGINT NOT NULL,
    millis BIGINT NOT NULL,
    PRIMARY KEY (measure, subject, class)
);

CREATE TABLE documents (
    run_id BIGINT NOT NULL REFERENCES runs (id),
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run_id, name)
);

CREATE TABLE approvals (
    run_id BIGINT NOT NULL REFERENCES runs (id),
    login TEXT NOT NULL,
    listed_as TEXT NOT NULL,
    carried_from BIGINT,
    digest TEXT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (run_id, login)
);

-- Commits from forks that may be planned.
CREATE TABLE allowances (
    repo TEXT NOT NULL,
    commit_sha TEXT NOT NULL,
    environment TEXT NOT NULL,
    PRIMARY KEY (repo, commit_sha, environment)
);

CREATE TABLE audit (
    id BIGINT PRIMARY KEY,
    at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    repo TEXT,
    run_id BIGINT,
    digest TEXT,
    detail TEXT
);
CREATE INDEX audit_by_run ON audit (run_id, id);
CREATE INDEX audit_by_actor ON audit (actor, id);
CREATE INDEX audit_by_action ON audit (action, id);
CREATE INDEX audit_by_repo ON audit (repo, id);

-- One row a subject: a newer message replaces one that is not sent yet, and an equal one is not sent again.
CREATE TABLE outbox (
    subject TEXT PRIMARY KEY,
    repo TEXT NOT NULL,
    channel TEXT NOT NULL,
    body TEXT NOT NULL,
    urgent BIGINT NOT NULL,
    sent BIGINT NOT NULL,
    attempts BIGINT NOT NULL,
    -- Since when the subject has had something unsent.
    queued_at BIGINT NOT NULL,
    due_at BIGINT NOT NULL
);
CREATE INDEX outbox_unsent ON outbox (channel, due_at) WHERE sent = 0;

CREATE TABLE bindings (
    repo TEXT NOT NULL,
    environment TEXT NOT NULL,
    stack TEXT NOT NULL,
    location TEXT NOT NULL UNIQUE,
    PRIMARY KEY (repo, environment, stack)
);

CREATE TABLE bootstraps (
    repo TEXT NOT NULL,
    environment TEXT NOT NULL,
    container TEXT NOT NULL,
    moved BIGINT NOT NULL,
    PRIMARY KEY (repo, environment)
);

CREATE TABLE credentials (
    id BIGINT PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    login TEXT NOT NULL,
    label TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT
);

-- What GitHub holds for a subject of the outbox, such as the id of a comment.
CREATE TABLE receipts (subject TEXT PRIMARY KEY, body TEXT NOT NULL);

-- The nodes of a fleet. Each counts up its `beat` for as long as it lives.
CREATE TABLE nodes (id TEXT PRIMARY KEY, beat BIGINT NOT NULL, body TEXT NOT NULL);

-- Who is at work on a run; the subject 0 is the work that one node does for all.
CREATE TABLE claims (
    subject BIGINT PRIMARY KEY,
    node TEXT NOT NULL REFERENCES nodes (id) ON DELETE CASCADE,
    token BIGINT NOT NULL UNIQUE
);

-- The installation's key, encrypted under storage.key.
CREATE TABLE shared_keys (name TEXT PRIMARY KEY, body TEXT NOT NULL);
