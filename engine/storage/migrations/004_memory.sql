ALTER TABLE people ADD COLUMN zone TEXT;  -- NULL: the installation's
ALTER TABLE people ADD COLUMN opted_out INTEGER NOT NULL DEFAULT 0;
ALTER TABLE people ADD COLUMN erased_until REAL;  -- nothing that they said until then is stored again
ALTER TABLE people ADD COLUMN link INTEGER;  -- the same for all ids of one human
CREATE INDEX people_by_link ON people (link) WHERE link IS NOT NULL;

CREATE TABLE link_codes (
    person_id INTEGER PRIMARY KEY REFERENCES people,
    digest    TEXT NOT NULL,
    expires   REAL NOT NULL
);

ALTER TABLE threads ADD COLUMN partner_id INTEGER REFERENCES people;  -- whose DM it is
UPDATE threads SET partner_id = (SELECT max(person_id) FROM messages WHERE thread_id = threads.id) WHERE private;

ALTER TABLE memories ADD COLUMN author_id INTEGER REFERENCES people;  -- whose words these are
UPDATE memories SET author_id = coalesce(briefed_by, (SELECT person_id FROM messages WHERE id = message_id));
CREATE INDEX memories_by_author ON memories (author_id) WHERE author_id IS NOT NULL;

-- In the transcript for a short while, and never searchable: its author has opted out.
ALTER TABLE memories ADD COLUMN passing INTEGER NOT NULL DEFAULT 0;
CREATE INDEX memories_passing ON memories (time) WHERE passing;

-- What every index filters on. engine/memory/scope.py has the same sum.
ALTER TABLE memories ADD COLUMN shelf AS (thread_id * 16777216 + coalesce(owner_id, 0) * 2 + (briefed_by IS NOT NULL));
CREATE TABLE shelves (
    shelf INTEGER PRIMARY KEY,
    size  INTEGER NOT NULL
);

-- Terms are made by engine/memory/keywords.py. A job makes them for what is already stored.
ALTER TABLE memories ADD COLUMN terms TEXT;
INSERT INTO jobs (kind, key, lane, ids, priority, due)
SELECT 'keywords', 'keywords', 'keywords', '{}', 10, 0 WHERE EXISTS (SELECT 1 FROM memories);
DROP TRIGGER memories_deleted;
DROP TABLE keywords;
CREATE VIRTUAL TABLE keywords USING fts5(
    terms, content = '', detail = none, columnsize = 0, tokenize = "ascii tokenchars '_'"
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

-- One row. Memories are embedded, and then handed to the vector index, in the order of their ids.
CREATE TABLE indexing (
    home     TEXT NOT NULL,  -- tells this home's collection from others on a shared server
    embedder TEXT,
    probes   BLOB,  -- its vectors of some fixed sentences, by which a change behind the same name shows
    embedded INTEGER NOT NULL,  -- vectors past this id are missing, or are another embedder's
    target   TEXT NOT NULL,  -- the index that has been fed
    outdated INTEGER NOT NULL,  -- it has to be emptied first
    fed      INTEGER NOT NULL
);
INSERT INTO indexing VALUES (
    lower(hex(randomblob(8))), (SELECT embedder FROM vectors LIMIT 1), NULL,
    coalesce((SELECT max(memory_id) FROM vectors), 0), '', 1, 0
);

-- Still to be taken out of the vector index.
CREATE TABLE stale_vectors (memory_id INTEGER PRIMARY KEY);
CREATE TRIGGER vector_deleted AFTER DELETE ON vectors BEGIN
    INSERT OR IGNORE INTO stale_vectors VALUES (old.memory_id);
END;

-- The other origins of a derived memory that went with a forgotten one. That layer is owed a new one from them.
CREATE TABLE to_remake (
    source_id INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    layer     TEXT NOT NULL,
    PRIMARY KEY (source_id, layer)
) WITHOUT ROWID;

-- A command's answer may quote memories, so it is kept only until it is delivered.
UPDATE outbox SET text = '' WHERE key GLOB 'command:*'
AND id NOT IN (SELECT json_extract(ids, '$.entry') FROM jobs WHERE kind = 'deliver');

-- A platform thread's copy of its starter goes when the starter does.
INSERT OR IGNORE INTO sources
SELECT (SELECT id FROM memories WHERE message_id = copy.id), (SELECT id FROM memories WHERE message_id = said.id), 'copy'
FROM threads AS child JOIN threads AS channel
    ON (channel.gateway, channel.server, channel.platform_id) = (child.gateway, child.server, child.parent)
JOIN messages AS copy ON copy.id = (SELECT min(id) FROM messages WHERE thread_id = child.id)
JOIN messages AS said ON (said.thread_id, said.position, said.text) = (channel.id, copy.position, copy.text);
