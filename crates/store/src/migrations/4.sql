-- Training and evaluation get separate keys, so that a new way of scoring trains nothing.

CREATE TABLE new_trials (
    id         INTEGER PRIMARY KEY,
    training   TEXT NOT NULL, -- a hash of the recipe without its decoding and scoring; empty if replaced
    dataset    TEXT NOT NULL, -- a hash in files/; empty for the untrained model
    seed       TEXT NOT NULL, -- text, since a seed may exceed SQLite's integers
    engine     TEXT NOT NULL,
    keep_order INTEGER NOT NULL,
    checkpoint TEXT,          -- a hash in checkpoints/
    log        TEXT NOT NULL, -- JSON
    seconds    REAL NOT NULL
) STRICT;

CREATE TABLE new_evaluations (
    id      INTEGER PRIMARY KEY,
    trial   INTEGER NOT NULL REFERENCES trials,
    recipe  TEXT NOT NULL REFERENCES recipes,
    items   TEXT NOT NULL,    -- a hash in files/
    scorer  TEXT NOT NULL,    -- an outside evaluator's files and the server, where they are used
    repeat  INTEGER NOT NULL, -- from 0
    seconds REAL NOT NULL,
    UNIQUE (trial, recipe, items, scorer, repeat)
) STRICT;

-- The old `items` was the hash, the scorer, and "/" with the repeat if that was not 0.
INSERT INTO new_evaluations
SELECT evaluations.id, trial, recipe, substr(items, 1, 64),
       substr(items, 65, instr(items || '/', '/') - 65),
       CAST(substr(items, instr(items || '/', '/') + 1) AS INTEGER),
       evaluations.seconds
FROM evaluations JOIN trials ON trials.id = trial;

-- `training` starts as the recipe's fingerprint, and `trials::rekey` replaces it. Runs name their
-- trials by id, so trials that now have one key are all kept.
INSERT INTO new_trials SELECT * FROM trials;

DROP TABLE evaluations;
DROP TABLE trials;
ALTER TABLE new_trials RENAME TO trials;
ALTER TABLE new_evaluations RENAME TO evaluations;
CREATE INDEX trials_of_key ON trials (training, dataset, seed);
CREATE INDEX trials_of_checkpoint ON trials (checkpoint);

-- A comparison's finding is made when it begins, with the result `null` until it ends.
CREATE TABLE plans (
    key     TEXT PRIMARY KEY, -- a hash of what was asked
    finding INTEGER NOT NULL REFERENCES findings,
    plan    TEXT NOT NULL     -- JSON
) STRICT;
