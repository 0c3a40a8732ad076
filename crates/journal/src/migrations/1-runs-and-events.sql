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
CREATE INDEX runs_unended ON runs (id) WHERE tally ->> 'ended' IS NULL;

-- Apart from `runs`, because it can be large and the tally is rewritten often.
CREATE TABLE launches (
  run    INTEGER PRIMARY KEY REFERENCES runs (id),
  launch TEXT NOT NULL                          -- JSON: what `resume` needs to start it again.
) STRICT;

CREATE TABLE scorecards (
  run       INTEGER PRIMARY KEY REFERENCES runs (id), -- The first run of a comparison.
  scorecard TEXT NOT NULL                       -- JSON: what `parity --json` printed.
) STRICT;

CREATE TABLE events (
  id    INTEGER PRIMARY KEY,
  run   INTEGER NOT NULL REFERENCES runs (id),
  at    INTEGER NOT NULL,                       -- Unix milliseconds.
  event TEXT NOT NULL                           -- JSON.
) STRICT;

CREATE INDEX events_by_run ON events (run);

-- A long run's events, folded up to a point. Deleting one loses nothing but time.
CREATE TABLE checkpoints (
  run     INTEGER PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
  version TEXT NOT NULL,                        -- Of the Muleteer that folded them.
  cursor  INTEGER NOT NULL,                     -- The id of the last event in it.
  view    TEXT NOT NULL                         -- JSON.
) STRICT;

-- A digest of the events of real runs, so that statistics need read no transcript.
CREATE TABLE attempts (
  run         INTEGER NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
  step        TEXT NOT NULL,                    -- The step's key, which a resume keeps.
  id          INTEGER NOT NULL,                 -- That of the event that started it.
  assignment  TEXT NOT NULL,                    -- JSON: its program, role, route and so on.
  at          INTEGER NOT NULL,                 -- When it last did anything, in Unix milliseconds.
  millis      INTEGER NOT NULL,
  input       INTEGER NOT NULL,
  output      INTEGER NOT NULL,
  cache_read  INTEGER NOT NULL,
  cache_write INTEGER NOT NULL,
  cost        REAL,
  fault       TEXT,                             -- JSON: its kind.
  answered    INTEGER,                          -- Null unless the step ended with this attempt.
  passed      INTEGER,                          -- Null unless the step was then judged.
  PRIMARY KEY (run, step, id)
) STRICT, WITHOUT ROWID;

-- What the user, or an analyst, made of recommendations.
CREATE TABLE responses (
  id       INTEGER PRIMARY KEY,
  response TEXT NOT NULL                        -- JSON.
) STRICT;
