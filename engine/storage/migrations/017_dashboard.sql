-- One-time links to the dashboard, and the sessions that they have opened.
CREATE TABLE logins (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    digest    TEXT NOT NULL UNIQUE,  -- of its token, which is not stored
    person_id INTEGER NOT NULL REFERENCES people,
    thread_id INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,  -- their DM
    is_link   INTEGER NOT NULL,
    made      REAL NOT NULL,
    expires   REAL NOT NULL
);

CREATE TABLE reply_stats (
    message_id INTEGER PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    stats      TEXT NOT NULL  -- JSON: times and token counts, never text
);

CREATE TABLE daily_use (
    day     TEXT NOT NULL,
    model   TEXT NOT NULL,
    calls   INTEGER NOT NULL,
    prompt  INTEGER NOT NULL,
    written INTEGER NOT NULL,
    PRIMARY KEY (day, model)
) WITHOUT ROWID;

-- For listing a page of one person's or one agent's memories without reading the rest.
DROP INDEX memories_by_author;
CREATE INDEX memories_by_author ON memories (author_id, layer, position) WHERE author_id IS NOT NULL;
CREATE INDEX memories_by_owner ON memories (owner_id, layer, position) WHERE owner_id IS NOT NULL;
CREATE INDEX messages_by_agent ON messages (agent_id, position) WHERE agent_id IS NOT NULL;
CREATE INDEX claims_by_object_id ON claims (object_id) WHERE object_id IS NOT NULL;
