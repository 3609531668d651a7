-- Times are seconds since 1970. AUTOINCREMENT is used wherever an id outlives its row, in a job or an index.

CREATE TABLE agents (
    id  INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL UNIQUE
);

CREATE TABLE people (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    gateway     TEXT NOT NULL,
    platform_id TEXT NOT NULL,
    name        TEXT NOT NULL,
    UNIQUE (gateway, platform_id)
);

CREATE TABLE threads (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    gateway     TEXT NOT NULL,
    server      TEXT NOT NULL,
    platform_id TEXT NOT NULL,
    name        TEXT NOT NULL,
    private     INTEGER NOT NULL,
    UNIQUE (gateway, server, platform_id)
);

-- Every platform id ever handled, without its text, so that a replay adds and runs nothing.
CREATE TABLE seen (
    thread_id   INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    platform_id TEXT NOT NULL,
    PRIMARY KEY (thread_id, platform_id)
) WITHOUT ROWID;

CREATE TABLE messages (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    thread_id   INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    platform_id TEXT,  -- NULL for an agent's message, whose ids are in outbox_parts
    person_id   INTEGER REFERENCES people,
    agent_id    INTEGER REFERENCES agents,
    speaker     TEXT NOT NULL,
    text        TEXT NOT NULL,
    time        REAL NOT NULL,
    position    REAL NOT NULL,  -- the order in the thread: the time, unless clocks disagree
    reply_to    INTEGER REFERENCES messages ON DELETE SET NULL,
    UNIQUE (thread_id, platform_id)
);
CREATE INDEX messages_in_order ON messages (thread_id, position);
CREATE INDEX messages_by_reply ON messages (reply_to);

CREATE TABLE memories (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    layer      TEXT NOT NULL,
    thread_id  INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    owner_id   INTEGER REFERENCES agents,  -- NULL: the group's
    message_id INTEGER UNIQUE REFERENCES messages ON DELETE CASCADE,  -- a message is its own source
    speaker    TEXT NOT NULL,
    text       TEXT NOT NULL,
    time       REAL NOT NULL,
    position   REAL NOT NULL
);
CREATE INDEX memories_in_order ON memories (thread_id, layer, position, message_id);

CREATE TABLE sources (
    memory_id INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    source_id INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    role      TEXT NOT NULL,  -- 'origin': derived from it. 'recalled', 'transcript': in the reply's prompt
    PRIMARY KEY (memory_id, role, source_id)
) WITHOUT ROWID;
CREATE INDEX sources_by_source ON sources (source_id);

CREATE VIRTUAL TABLE keywords USING fts5(terms, tokenize = 'porter unicode61 remove_diacritics 2');
CREATE TRIGGER memories_deleted AFTER DELETE ON memories BEGIN
    DELETE FROM keywords WHERE rowid = old.id;
END;

CREATE TABLE vectors (
    memory_id INTEGER PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
    embedder  TEXT NOT NULL,
    vector    BLOB NOT NULL  -- little-endian float32, of length 1
);

-- Where each agent's transcript of a thread begins.
CREATE TABLE windows (
    thread_id  INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    agent_id   INTEGER NOT NULL REFERENCES agents,
    position   REAL NOT NULL,
    message_id INTEGER NOT NULL,
    PRIMARY KEY (thread_id, agent_id)
) WITHOUT ROWID;

CREATE TABLE jobs (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    kind      TEXT NOT NULL,
    key       TEXT NOT NULL UNIQUE,
    lane      TEXT NOT NULL,
    ids       TEXT NOT NULL,  -- a JSON object of row ids, never text
    priority  INTEGER NOT NULL,
    due       REAL NOT NULL,
    cursor    INTEGER NOT NULL DEFAULT 0,
    progress  REAL NOT NULL DEFAULT 0,
    attempts  INTEGER NOT NULL DEFAULT 0,
    set_aside INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX jobs_by_lane ON jobs (set_aside, lane);

CREATE TABLE outbox (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    key        TEXT NOT NULL UNIQUE,
    nonce      TEXT NOT NULL,  -- makes transaction ids unique across homes that share an account
    thread_id  INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    message_id INTEGER UNIQUE REFERENCES messages ON DELETE SET NULL,
    agent_id   INTEGER REFERENCES agents,  -- NULL: a notice from Coterie itself
    speaker    TEXT,
    text       TEXT NOT NULL,
    reply_to   TEXT,
    revision   INTEGER NOT NULL
);

CREATE TABLE outbox_parts (
    entry_id    INTEGER NOT NULL REFERENCES outbox ON DELETE CASCADE,
    part        INTEGER NOT NULL,
    platform_id TEXT,  -- NULL until the platform has confirmed the send
    revision    INTEGER NOT NULL,  -- the one on the platform, or the one that an unconfirmed send carried
    PRIMARY KEY (entry_id, part)
) WITHOUT ROWID;
CREATE INDEX outbox_parts_by_platform_id ON outbox_parts (platform_id);

-- What a gateway needs in order to resume, such as a sync token.
CREATE TABLE gateway_state (
    key   TEXT PRIMARY KEY,
    value TEXT NOT NULL
) WITHOUT ROWID;
