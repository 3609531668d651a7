ALTER TABLE outbox ADD COLUMN ping TEXT;  -- the platform id of the one person whom it notifies

-- What an action that is a tool call has besides. It is written before the tool runs.
CREATE TABLE calls (
    memory_id  INTEGER PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
    message_id INTEGER NOT NULL,  -- that it answers
    tool       TEXT NOT NULL,
    arguments  TEXT NOT NULL,  -- JSON
    stage      TEXT NOT NULL,  -- engine/tools/calls.py lists them
    result     TEXT NOT NULL DEFAULT '',
    pages      TEXT NOT NULL DEFAULT '[]'  -- JSON: each an address and its text
);
CREATE INDEX calls_by_message ON calls (message_id);
CREATE INDEX calls_asked ON calls (stage) WHERE stage = 'asked';
CREATE TRIGGER call_deleted AFTER DELETE ON calls BEGIN
    UPDATE outbox SET text = '', file = NULL
    WHERE key >= 'call:' || old.memory_id || ':' AND key < 'call:' || old.memory_id || ';';
END;

-- Its memory has its text, its thread and whose it is.
CREATE TABLE reminders (
    memory_id INTEGER PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
    agent_id  INTEGER REFERENCES agents,  -- who brings it
    start     TEXT NOT NULL,  -- the first time, as a wall clock shows it
    zone      TEXT,  -- of that clock. NULL: the person's own, whichever that is by then
    rule      TEXT NOT NULL,  -- an RRULE, or empty
    skipped   TEXT NOT NULL,  -- JSON: times that the rule gives, but that do not hold
    lead      REAL NOT NULL,  -- seconds by which it rings before its time
    uid       TEXT NOT NULL,  -- of a calendar's event
    due       REAL NOT NULL
);
CREATE INDEX reminders_by_due ON reminders (due);
CREATE TRIGGER reminder_deleted AFTER DELETE ON reminders BEGIN
    UPDATE outbox SET text = '' WHERE message_id IS NULL
    AND key >= 'reminder:' || old.memory_id || ':' AND key < 'reminder:' || old.memory_id || ';';
END;

-- One version of a skill. Its memory has its name and description, and never its body.
CREATE TABLE skills (
    memory_id   INTEGER PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
    name        TEXT NOT NULL,
    version     INTEGER NOT NULL,
    description TEXT NOT NULL,
    form        TEXT NOT NULL,  -- 'python' or 'steps'
    schema      TEXT NOT NULL,  -- JSON: its parameters
    body        TEXT NOT NULL,
    uses        INTEGER NOT NULL DEFAULT 0
);

-- Pictures and recordings that servers have made, which no token cap counts.
CREATE TABLE made (day TEXT NOT NULL, kind TEXT NOT NULL, count INTEGER NOT NULL, PRIMARY KEY (day, kind)) WITHOUT ROWID;
