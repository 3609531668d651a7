-- Documents stand on shelves of their own, so that a book crowds no message out of a search.
DROP TRIGGER memory_added;
DROP TRIGGER memory_given_terms;
DROP TRIGGER memory_deleted;
ALTER TABLE memories DROP COLUMN shelf;
ALTER TABLE memories ADD COLUMN shelf AS (
    thread_id * 16777216 + (layer = 'document') * 8388608 + coalesce(owner_id, 0) * 2 + (briefed_by IS NOT NULL)
);
CREATE TRIGGER memory_added AFTER INSERT ON memories WHEN new.terms IS NOT NULL AND NOT new.passing BEGIN
    INSERT INTO keywords (rowid, terms) VALUES (new.id, new.terms);
    INSERT INTO shelves VALUES (new.shelf, 1) ON CONFLICT DO UPDATE SET size = size + 1;
END;
CREATE TRIGGER memory_given_terms AFTER UPDATE OF terms ON memories WHEN old.terms IS NULL AND NOT new.passing BEGIN
    INSERT INTO keywords (rowid, terms) VALUES (new.id, new.terms);
    INSERT INTO shelves VALUES (new.shelf, 1) ON CONFLICT DO UPDATE SET size = size + 1;
END;
CREATE TRIGGER memory_deleted AFTER DELETE ON memories WHEN old.terms IS NOT NULL AND NOT old.passing BEGIN
    INSERT INTO keywords (keywords, rowid, terms) VALUES ('delete', old.id, old.terms);
    UPDATE shelves SET size = size - 1 WHERE shelf = old.shelf;
END;

-- One message or command that brought files. It stays, once over, only to tell the agents what became of a message's.
CREATE TABLE readings (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    person_id  INTEGER NOT NULL REFERENCES people,
    thread_id  INTEGER NOT NULL REFERENCES threads,  -- where the files came in, and where their outcome is told
    message_id INTEGER UNIQUE REFERENCES messages ON DELETE CASCADE,
    owner_id   INTEGER REFERENCES agents,
    briefing   INTEGER NOT NULL,
    moderator  INTEGER NOT NULL,  -- they may replace others' files
    manner     TEXT NOT NULL,  -- engine/memory/documents/uploads.py lists them
    opened     REAL NOT NULL
);

CREATE TABLE uploads (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,  -- also the name of its file
    reading_id  INTEGER NOT NULL REFERENCES readings ON DELETE CASCADE,
    thread_id   INTEGER NOT NULL REFERENCES threads,  -- where it is to be known
    name        TEXT NOT NULL,
    way         TEXT NOT NULL,
    address     TEXT NOT NULL,  -- emptied when it is over, since it may hold a key
    state       TEXT NOT NULL DEFAULT 'waiting',
    note        TEXT NOT NULL DEFAULT '',
    document_id INTEGER
);
CREATE INDEX uploads_by_reading ON uploads (reading_id, state);

-- Its id is that of a memory of the kind 'file', which has its name for a text and is the origin of all its passages.
CREATE TABLE documents (
    id         INTEGER PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
    upload_id  INTEGER NOT NULL UNIQUE,
    reading_id INTEGER NOT NULL,
    lineage    TEXT NOT NULL,  -- the name or address that its versions share; empty if it has no versions
    digest     TEXT NOT NULL,
    format     TEXT NOT NULL,
    title      TEXT NOT NULL DEFAULT '',
    unit       TEXT NOT NULL DEFAULT '',
    done       INTEGER NOT NULL DEFAULT 0,
    total      INTEGER NOT NULL DEFAULT 0,
    stored     INTEGER NOT NULL DEFAULT 0,  -- passages
    unread     TEXT NOT NULL DEFAULT '{}',  -- JSON: reasons, each with its pages
    is_read    INTEGER NOT NULL DEFAULT 0,
    to_outline INTEGER NOT NULL DEFAULT 0  -- reflection has yet to summarise it
);
CREATE INDEX documents_by_digest ON documents (digest);
CREATE INDEX documents_by_lineage ON documents (lineage);
CREATE INDEX documents_to_outline ON documents (id) WHERE to_outline;

-- Where a passage or a summary of some stands. A function from the chat has no document.
CREATE TABLE passages (
    memory_id   INTEGER PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
    document_id INTEGER,
    ordinal     INTEGER NOT NULL DEFAULT 0,  -- a summary has that of its last passage
    chapter     TEXT NOT NULL DEFAULT '',
    place       TEXT NOT NULL DEFAULT '',
    page        INTEGER NOT NULL DEFAULT 0,
    first       INTEGER NOT NULL DEFAULT 0,  -- lines or rows
    last        INTEGER NOT NULL DEFAULT 0,
    symbol      TEXT NOT NULL DEFAULT ''
);
CREATE INDEX passages_in_order ON passages (document_id, ordinal);

-- Files that a job is to take off the disk.
CREATE TABLE stale_files (upload_id INTEGER PRIMARY KEY);
CREATE TRIGGER document_deleted AFTER DELETE ON documents BEGIN
    INSERT OR IGNORE INTO stale_files VALUES (old.upload_id);
    UPDATE outbox SET text = '' WHERE key = 'reading:' || old.reading_id;
    UPDATE uploads SET state = 'removed', address = '' WHERE id = old.upload_id AND state != 'failed';
END;
CREATE TRIGGER upload_deleted AFTER DELETE ON uploads WHEN old.state = 'waiting' BEGIN
    INSERT OR IGNORE INTO stale_files VALUES (old.id);
END;
CREATE TRIGGER file_stale AFTER INSERT ON stale_files BEGIN
    INSERT OR IGNORE INTO jobs (kind, key, lane, ids, priority, due) VALUES ('sweep', 'sweep', 'sweep', '{}', 10, 0);
END;

-- Voice messages that have yet to be written down, and then heard.
CREATE TABLE voice_messages (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    thread_id   INTEGER NOT NULL REFERENCES threads,
    platform_id TEXT NOT NULL,
    incoming    TEXT NOT NULL,  -- JSON
    UNIQUE (platform_id, thread_id)
);
