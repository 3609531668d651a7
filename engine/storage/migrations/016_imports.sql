-- Each import of a file, and each reading of a channel's history.
CREATE TABLE imports (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    source    TEXT NOT NULL,               -- the file's name, or the channel's
    format    TEXT NOT NULL,
    person_id INTEGER REFERENCES people,   -- who asked in chat. NULL: the command line
    thread_id INTEGER REFERENCES threads,  -- where they asked
    time      REAL NOT NULL,
    after_id  INTEGER NOT NULL,            -- its memories all have higher ids
    state     TEXT NOT NULL,               -- engine/importers/imports.py lists them
    plan      TEXT NOT NULL,               -- JSON: what its job needs. Emptied when that is over
    dm_id     INTEGER REFERENCES threads,  -- the DM that it went into, if that is its only place
    changes   TEXT NOT NULL,               -- JSON: the threads' settings before and after, for undoing
    counts    TEXT NOT NULL                -- JSON
);

ALTER TABLE memories ADD COLUMN import_id INTEGER;

-- Imported messages wait here by the day, and join `talk` when reflection has time for them.
CREATE TABLE unread_days (
    import_id  INTEGER NOT NULL,
    thread_id  INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    day        INTEGER NOT NULL,
    roleplay   INTEGER NOT NULL,
    first      REAL NOT NULL,  -- positions
    last       REAL NOT NULL,
    messages   INTEGER NOT NULL,
    characters INTEGER NOT NULL,  -- of what people wrote, with a cap for each message
    PRIMARY KEY (import_id, thread_id, day, roleplay)
) WITHOUT ROWID;

-- Most imported messages have neither, so these indexes need not grow with them.
DROP INDEX messages_by_reply;
DROP INDEX messages_by_round;
CREATE INDEX messages_by_reply ON messages (reply_to) WHERE reply_to IS NOT NULL;
CREATE INDEX messages_by_round ON messages (round_id) WHERE round_id IS NOT NULL;

-- Room for the terms of a whole batch, so that it becomes one segment and not many that have to be merged.
INSERT INTO keywords (keywords, rank) VALUES ('hashsize', 16000000);

DROP TRIGGER talk_added;
CREATE TRIGGER talk_added AFTER INSERT ON memories
WHEN new.import_id IS NULL AND new.message_id IS NOT NULL AND NOT new.ephemeral BEGIN
    INSERT INTO talk (memory_id, thread_id, position, roleplay)
    SELECT new.id, id, new.position, coalesce(json_extract(channel, '$.roleplay'), 0)
    FROM threads WHERE id = new.thread_id;
END;
