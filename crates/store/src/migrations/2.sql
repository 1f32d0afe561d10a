-- A run's trajectory: each message, tool call, result and cost, as it happened.
CREATE TABLE events (
    id    INTEGER PRIMARY KEY,
    run   INTEGER NOT NULL REFERENCES runs,
    time  TEXT NOT NULL,
    event TEXT NOT NULL -- JSON
) STRICT;
CREATE INDEX events_of_run ON events (run);

-- What a run spent of each budget but trials. A charge that is not settled is a reservation.
CREATE TABLE charges (
    id      INTEGER PRIMARY KEY,
    run     INTEGER NOT NULL REFERENCES runs,
    meter   TEXT NOT NULL,
    request TEXT, -- names the work, so that doing it again is not charged again
    amount  REAL NOT NULL,
    settled INTEGER NOT NULL,
    UNIQUE (run, meter, request)
) STRICT;

-- Forward passes of untrained models, by a hash of the model and the input.
CREATE TABLE passes (
    key    TEXT PRIMARY KEY,
    result BLOB NOT NULL
) STRICT;

-- The latest measure of a recipe's noise between training seeds.
CREATE TABLE calibrations (
    conditions TEXT PRIMARY KEY, -- a hash
    noise      TEXT NOT NULL     -- JSON
) STRICT;

ALTER TABLE submissions ADD COLUMN forecast TEXT; -- JSON, written with the reservation
