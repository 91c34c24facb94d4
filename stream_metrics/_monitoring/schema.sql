-- One monitor's tables, in SQLite or PostgreSQL. {p} begins their names, and the store fills in the types.
-- Times are microseconds since the Unix epoch. Documents, keys, predictions and labels are JSON.

-- The 'ledger' (see ledger.py), the 'template', and the 'alarms' by name.
CREATE TABLE {p}documents (name TEXT PRIMARY KEY, body TEXT NOT NULL);

-- The prediction or the label is NULL until it comes. A joined row is `unfed` until the alarms have had it.
CREATE TABLE {p}ids (
    id {id} PRIMARY KEY, at BIGINT, keys TEXT, prediction TEXT, label TEXT, era INTEGER, unfed INTEGER
) {layout};
CREATE INDEX {p}ids_by_time ON {p}ids (at);
CREATE INDEX {p}ids_unfed ON {p}ids (at) WHERE unfed = 1;

-- A pile (see series.py) is its 'packed' counts, with the rows 'added' and 'removed' since.
CREATE TABLE {p}counts (
    serial BIGINT PRIMARY KEY, series TEXT, pile TEXT, kind TEXT, newest BIGINT, refused BIGINT, data {bytes}
);

-- Each writer's last batch, by which it learns whether a commit that was cut off took place.
CREATE TABLE {p}receipts (writer TEXT PRIMARY KEY, batch BIGINT, at BIGINT);
