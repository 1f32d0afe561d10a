CREATE TABLE recipes (
    fingerprint TEXT PRIMARY KEY,
    recipe      TEXT NOT NULL -- JSON: all that the fingerprint covers
) STRICT;

CREATE TABLE trials (
    id         INTEGER PRIMARY KEY,
    recipe     TEXT NOT NULL REFERENCES recipes,
    dataset    TEXT NOT NULL, -- a hash in files/; empty for the untrained model
    seed       TEXT NOT NULL, -- text, since a seed may exceed SQLite's integers
    engine     TEXT NOT NULL,
    keep_order INTEGER NOT NULL,
    checkpoint TEXT,          -- a hash in checkpoints/
    log        TEXT NOT NULL, -- JSON
    seconds    REAL NOT NULL,
    UNIQUE (recipe, dataset, seed, engine, keep_order)
) STRICT;

CREATE TABLE evaluations (
    id      INTEGER PRIMARY KEY,
    trial   INTEGER NOT NULL REFERENCES trials,
    items   TEXT NOT NULL, -- a hash in files/
    seconds REAL NOT NULL,
    UNIQUE (trial, items)
) STRICT;

CREATE TABLE item_scores (
    evaluation INTEGER NOT NULL REFERENCES evaluations,
    position   INTEGER NOT NULL, -- the item's line in its file, from 0
    score      REAL NOT NULL,
    soft       REAL NOT NULL,
    output     TEXT NOT NULL,
    cut_off    INTEGER NOT NULL, -- whether the output ran into max_new_tokens
    PRIMARY KEY (evaluation, position)
) STRICT, WITHOUT ROWID;

-- The runs that one command asked for.
CREATE TABLE studies (
    id      INTEGER PRIMARY KEY,
    created TEXT NOT NULL
) STRICT;

CREATE TABLE runs (
    id        INTEGER PRIMARY KEY,
    study     INTEGER NOT NULL REFERENCES studies,
    settings  TEXT NOT NULL, -- JSON
    status    TEXT NOT NULL, -- pending, running, finished or unscored
    cause     TEXT,          -- why it is unscored
    submitted TEXT,          -- the dataset that the agent handed in, as a hash in files/
    diagnosis TEXT,          -- the rows that it flagged, as a hash in files/
    chosen    TEXT,          -- the dataset to score; set once the agent has ended
    result    TEXT           -- JSON
) STRICT;

-- What a run's agent spent its budget on. A row without a trial is a reservation.
CREATE TABLE submissions (
    id       INTEGER PRIMARY KEY,
    run      INTEGER NOT NULL REFERENCES runs,
    dataset  TEXT NOT NULL,
    rows     INTEGER NOT NULL,
    trial    INTEGER REFERENCES trials,
    feedback TEXT, -- JSON
    UNIQUE (run, dataset)
) STRICT;
