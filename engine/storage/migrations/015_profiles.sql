-- What the part of an agent's profile block that is in its cached prefix was made from.
CREATE TABLE standing_profiles (
    thread_id INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    agent_id  INTEGER NOT NULL,
    first_id  INTEGER NOT NULL,  -- the memory with which the transcript then began
    newest_id INTEGER NOT NULL,  -- later memories are shown after the transcript
    time      REAL NOT NULL,
    PRIMARY KEY (thread_id, agent_id)
) WITHOUT ROWID;

ALTER TABLE people ADD COLUMN was_offered_profile INTEGER NOT NULL DEFAULT 0;

-- A job adds the stems of other languages to the terms of what is already stored.
CREATE TRIGGER memory_terms_changed AFTER UPDATE OF terms ON memories
WHEN old.terms IS NOT NULL AND NOT new.ephemeral BEGIN
    INSERT INTO keywords (keywords, rowid, terms) VALUES ('delete', old.id, old.terms);
    INSERT INTO keywords (rowid, terms) VALUES (new.id, new.terms);
END;
INSERT INTO jobs (kind, key, lane, ids, priority, due)
SELECT 'stems', 'stems', 'keywords', '{}', 10, 0 WHERE EXISTS (SELECT 1 FROM memories);
