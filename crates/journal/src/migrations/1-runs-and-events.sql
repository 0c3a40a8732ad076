CREATE TABLE runs (
  id         INTEGER PRIMARY KEY AUTOINCREMENT, -- Never reused: lock files are named after it.
  project    TEXT NOT NULL,
  name       TEXT NOT NULL,
  program    TEXT NOT NULL,
  simulated  INTEGER NOT NULL,
  superseded INTEGER NOT NULL DEFAULT 0,        -- `--fresh` gave its name to a new run.
  started_at TEXT NOT NULL,
  tally      TEXT NOT NULL                      -- JSON: a digest of its events, for listing.
) STRICT;

CREATE UNIQUE INDEX runs_by_name ON runs (name, project) WHERE NOT superseded;

-- Apart from `runs`, because it can be large and the tally is rewritten often.
CREATE TABLE launches (
  run    INTEGER PRIMARY KEY REFERENCES runs (id),
  launch TEXT NOT NULL                          -- JSON: what `resume` needs to start it again.
) STRICT;

CREATE TABLE events (
  id    INTEGER PRIMARY KEY,
  run   INTEGER NOT NULL REFERENCES runs (id),
  at    INTEGER NOT NULL,                       -- Unix milliseconds.
  event TEXT NOT NULL                           -- JSON.
) STRICT;

CREATE INDEX events_by_run ON events (run);
