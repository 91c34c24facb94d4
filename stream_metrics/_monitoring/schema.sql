-- One monitor's tables, in SQLite or PostgreSQL. {p} begins their names, and the store fills in the types.
-- Times are microseconds since the Unix epoch. Documents, keys, predictions, labels and weights are JSON.

-- The 'ledger' (see ledger.py), the 'template', and the 'alarms' by name.
CREATE TABLE IF NOT EXISTS {p}documents (name TEXT PRIMARY KEY, body TEXT NOT NULL);

-- The prediction or the label is NULL until it comes, and so is `era` 0 (see pile.py). The prediction's `worth`
-- and the label's `weight` are NULL for 1. `long_id` spells an id that PostgreSQL keeps as a digest.
CREATE TABLE IF NOT EXISTS {p}ids (
    id {id} PRIMARY KEY, at BIGINT, keys TEXT, prediction TEXT, label TEXT, era INTEGER,
    worth TEXT, weight TEXT, long_id TEXT
) {layout};
CREATE INDEX IF NOT EXISTS {p}ids_by_time ON {p}ids (at);

-- A pile is its packed counts, with the rows 'added' and 'removed' since (see count_log.py).
CREATE TABLE IF NOT EXISTS {p}counts (
    serial BIGINT PRIMARY KEY, series TEXT, pile TEXT, kind TEXT, newest BIGINT, refused BIGINT, data {bytes},
    token TEXT
);

-- Each writer's last batch, by which it learns whether a commit that was cut off took place.
CREATE TABLE IF NOT EXISTS {p}receipts (batch TEXT PRIMARY KEY, at BIGINT);

-- A log of changes to the counts by block of prediction time (see block_log.py). It is empty without alarms.
CREATE TABLE IF NOT EXISTS {p}blocks (serial BIGINT PRIMARY KEY, token TEXT, kinds TEXT, data {bytes});

-- Firings and resets. A firing is `due` to on_alarm from that time on, and NULL once delivered.
CREATE TABLE IF NOT EXISTS {p}events (serial BIGINT PRIMARY KEY, body TEXT, due BIGINT, attempts INTEGER);
