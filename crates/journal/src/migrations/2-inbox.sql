-- How many passes have claimed the run since version 2.
ALTER TABLE runs ADD COLUMN claim INTEGER NOT NULL DEFAULT 0;

-- What other processes tell a live run. Any process may write here.
CREATE TABLE inbox (
  id      INTEGER PRIMARY KEY,
  run     INTEGER NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
  message TEXT NOT NULL                         -- JSON.
) STRICT;

CREATE INDEX inbox_by_run ON inbox (run);
