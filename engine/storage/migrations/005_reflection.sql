-- What reflection made it as: engine/memory/memories.py lists them. NULL: someone said or typed it.
ALTER TABLE memories ADD COLUMN kind TEXT;
CREATE INDEX memories_by_kind ON memories (kind, thread_id, position) WHERE kind IS NOT NULL;

ALTER TABLE jobs ADD COLUMN failure TEXT;  -- why its last attempt failed, in Coterie's own words

CREATE TABLE conversations (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    thread_id INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    kind      TEXT NOT NULL,
    first     REAL NOT NULL,  -- positions
    last      REAL NOT NULL
);
CREATE INDEX conversations_in_order ON conversations (thread_id, first);

-- Every message that reflection may read.
CREATE TABLE talk (
    memory_id       INTEGER PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
    thread_id       INTEGER NOT NULL,
    position        REAL NOT NULL,
    roleplay        INTEGER NOT NULL,  -- as the channel was when it was said
    conversation_id INTEGER REFERENCES conversations  -- NULL: it is still to be read
);
CREATE INDEX talk_by_conversation ON talk (conversation_id, thread_id, position);
CREATE TRIGGER talk_added AFTER INSERT ON memories WHEN new.message_id IS NOT NULL AND NOT new.passing BEGIN
    INSERT INTO talk SELECT new.id, id, new.position, coalesce(json_extract(channel, '$.roleplay'), 0), NULL
    FROM threads WHERE id = new.thread_id;
END;
INSERT INTO talk SELECT memories.id, thread_id, position, coalesce(json_extract(channel, '$.roleplay'), 0), NULL
FROM memories JOIN threads ON threads.id = thread_id WHERE message_id IS NOT NULL AND NOT passing;

CREATE TABLE tags (
    memory_id INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    kind      TEXT NOT NULL,  -- 'person', 'place', 'group' or 'name' for an entity; 'keyword', 'sentiment', 'search'
    value     TEXT NOT NULL,
    PRIMARY KEY (memory_id, kind, value)
) WITHOUT ROWID;

-- What people made of an agent's line.
CREATE TABLE feedback (
    line_id   INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    person_id INTEGER NOT NULL REFERENCES people,
    mark      TEXT NOT NULL,  -- 'praise', 'correction', or a reaction's emoji
    value     INTEGER NOT NULL,  -- 1, 0 or -1
    source_id INTEGER REFERENCES memories ON DELETE CASCADE,  -- the message that says so
    event_id  TEXT,  -- where a reaction has a platform id of its own
    PRIMARY KEY (line_id, person_id, mark)
) WITHOUT ROWID;
CREATE INDEX feedback_by_source ON feedback (source_id) WHERE source_id IS NOT NULL;
CREATE INDEX feedback_by_event ON feedback (event_id) WHERE event_id IS NOT NULL;

-- The parts of a fact or a relation. A fact has no predicate or object.
CREATE TABLE claims (
    memory_id   INTEGER PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
    voice       INTEGER NOT NULL,  -- who said it: a person's id, or minus an agent's
    since       REAL NOT NULL,
    is_change   INTEGER NOT NULL,  -- its source says that something has changed
    subject     TEXT NOT NULL,
    subject_key TEXT NOT NULL,
    predicate   TEXT,
    object      TEXT,
    object_key  TEXT
);
CREATE INDEX claims_by_voice ON claims (voice);
CREATE INDEX claims_by_subject ON claims (subject_key) WHERE predicate IS NOT NULL;
CREATE INDEX claims_by_object ON claims (object_key) WHERE object_key IS NOT NULL;

-- A claim is retired only for those who may know its successor, and only while that is remembered.
CREATE TABLE replacements (
    old_id INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    new_id INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    PRIMARY KEY (old_id, new_id)
) WITHOUT ROWID;
CREATE INDEX replacements_by_successor ON replacements (new_id);

-- Conversations' summaries that the running summary, a week's or the search for themes has yet to take in.
CREATE TABLE owed (
    memory_id INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    job       TEXT NOT NULL,
    thread_id INTEGER NOT NULL,
    PRIMARY KEY (memory_id, job)
) WITHOUT ROWID;
CREATE INDEX owed_by_job ON owed (job, thread_id);

-- Someone had a derived memory itself forgotten, so its origins must not give that kind again.
CREATE TABLE not_to_remake (
    source_id INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    kind      TEXT NOT NULL,
    PRIMARY KEY (source_id, kind)
) WITHOUT ROWID;
ALTER TABLE to_remake RENAME COLUMN layer TO kind;

-- Messages that asked what memory could not answer.
CREATE TABLE questions (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    memory_id INTEGER NOT NULL UNIQUE REFERENCES memories ON DELETE CASCADE,
    realms    TEXT  -- from a DM: the servers whose moderators it was passed to, as JSON
);

-- One row.
CREATE TABLE reflection (
    last_night TEXT NOT NULL,  -- the local date of the last nightly run
    day        TEXT NOT NULL,
    tokens     INTEGER NOT NULL  -- used on that day
);
INSERT INTO reflection VALUES ('', '', 0);
