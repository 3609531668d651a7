ALTER TABLE threads ADD COLUMN channel TEXT NOT NULL DEFAULT '{}';  -- JSON: mode, cast, scene and the like
ALTER TABLE people ADD COLUMN bot INTEGER NOT NULL DEFAULT 0;

ALTER TABLE agents ADD COLUMN edits TEXT NOT NULL DEFAULT '{}';  -- JSON: fields set in chat, over the file's
ALTER TABLE agents ADD COLUMN made_in INTEGER REFERENCES threads;  -- NULL: it comes from coterie.toml
ALTER TABLE agents ADD COLUMN made_by INTEGER REFERENCES people;  -- NULL: the operator
ALTER TABLE agents ADD COLUMN card TEXT;  -- JSON: the character card that it was imported from, whole
ALTER TABLE agents ADD COLUMN avatar BLOB;  -- PNG
ALTER TABLE agents ADD COLUMN deleted INTEGER NOT NULL DEFAULT 0;

-- The turns that one message or command sets off. Its job's cursor is the next place in `turns`.
CREATE TABLE rounds (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    thread_id  INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    person_id  INTEGER NOT NULL REFERENCES people,
    turns      TEXT NOT NULL,  -- JSON: each an agent, its task, and the message that it answers
    budget     INTEGER NOT NULL,
    topic      TEXT NOT NULL,
    opened     REAL NOT NULL,
    touched    REAL NOT NULL
);
CREATE INDEX rounds_by_thread ON rounds (thread_id);
ALTER TABLE messages ADD COLUMN round_id INTEGER REFERENCES rounds;
CREATE INDEX messages_by_round ON messages (round_id);

-- Turns that were waiting in format 1 become rounds of one turn.
INSERT INTO rounds
SELECT jobs.id, thread_id, person_id,
       json_array(json_object('agent_id', json_extract(ids, '$.agent'), 'message_id', messages.id)), 1, '', time, time
FROM jobs JOIN messages ON messages.id = json_extract(ids, '$.message') WHERE kind = 'turn';
DELETE FROM jobs WHERE kind = 'turn' AND id NOT IN (SELECT id FROM rounds);
UPDATE jobs SET ids = json_object('thread', json_extract(ids, '$.thread'), 'round', id) WHERE kind = 'turn';

ALTER TABLE memories ADD COLUMN briefed_by INTEGER REFERENCES people;  -- a briefing holds in its own thread only

ALTER TABLE outbox ADD COLUMN file BLOB;  -- `text` is then its name

-- Tokens of paid models.
CREATE TABLE usage (
    day    TEXT NOT NULL,
    server TEXT NOT NULL,
    tokens INTEGER NOT NULL,
    PRIMARY KEY (day, server)
) WITHOUT ROWID;
