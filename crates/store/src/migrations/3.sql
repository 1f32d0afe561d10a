-- What `compare` and `calibrate` found. The same result is kept once.
CREATE TABLE findings (
    id      INTEGER PRIMARY KEY,
    sort    TEXT NOT NULL, -- comparison or calibration
    created TEXT NOT NULL,
    sha256  TEXT NOT NULL UNIQUE, -- of the result
    result  TEXT NOT NULL         -- JSON
) STRICT;

CREATE INDEX trials_of_checkpoint ON trials (checkpoint);
