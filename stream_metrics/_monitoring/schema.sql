-- Times are microseconds since the Unix epoch. Templates, states, keys, predictions and labels are JSON.

CREATE TABLE monitor (
    template TEXT NOT NULL,
    -- A few of the labels taken, by which every process tells which others can be counted with them.
    labels TEXT NOT NULL DEFAULT '[]',
    -- Ids before this time have been dropped. It never goes back, or a replay could count twice.
    horizon INTEGER NOT NULL DEFAULT -9223372036854775807
);

CREATE TABLE coverage (labelled INTEGER, pending INTEGER, timed_out INTEGER, unmatched INTEGER, too_old INTEGER);
INSERT INTO coverage VALUES (0, 0, 0, 0, 0);

-- id has no type, so that 7 and '7' stay apart. y_pred or y_true is NULL until it comes.
CREATE TABLE ids (id PRIMARY KEY, at INTEGER, keys TEXT, y_pred TEXT, y_true TEXT) WITHOUT ROWID;
CREATE INDEX ids_by_time ON ids (at);

-- The counts are the state plus the rows joined or corrected since it was written.
CREATE TABLE counts (state TEXT NOT NULL);
CREATE TABLE changes (at INTEGER, keys TEXT, y_pred TEXT, y_true TEXT, replaced TEXT);

CREATE TRIGGER first_half AFTER INSERT ON ids BEGIN
    UPDATE coverage SET pending = pending + (new.y_true IS NULL), unmatched = unmatched + (new.y_pred IS NULL);
END;

CREATE TRIGGER joined AFTER UPDATE OF y_pred, y_true ON ids WHEN new.y_pred NOTNULL AND new.y_true NOTNULL BEGIN
    INSERT INTO changes
        VALUES (new.at, new.keys, new.y_pred, new.y_true, CASE WHEN old.y_pred NOTNULL THEN old.y_true END);
    UPDATE coverage SET
        labelled = labelled + (old.y_pred IS NULL OR old.y_true IS NULL),
        pending = pending - (old.y_true IS NULL),
        unmatched = unmatched - (old.y_pred IS NULL);
END;

CREATE TRIGGER timed_out AFTER DELETE ON ids WHEN old.y_true IS NULL BEGIN
    UPDATE coverage SET pending = pending - 1, timed_out = timed_out + 1;
END;
