-- One version of an agent's LoRA, from its plan on. Its files are in the home, under loras/trained-ID.
CREATE TABLE trainings (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    -- Everything that it learns from is an origin of this memory, so scope and forgetting hold for the weights too.
    memory_id INTEGER UNIQUE REFERENCES memories ON DELETE SET NULL,
    agent_id  INTEGER NOT NULL REFERENCES agents,
    version   INTEGER NOT NULL,
    thread_id INTEGER NOT NULL REFERENCES threads,  -- where it was asked for, and where its outcome is told
    is_quiet  INTEGER NOT NULL,  -- nobody asked
    model     TEXT NOT NULL,
    base      TEXT NOT NULL,
    sources   TEXT NOT NULL,  -- JSON: memories' ids, each with the author whose voice is taken from it, if any
    state     TEXT NOT NULL,  -- engine/training/store.py lists them
    time      REAL NOT NULL,
    verdict   TEXT NOT NULL DEFAULT '',
    served_as TEXT NOT NULL DEFAULT ''  -- its name on Ollama
);
CREATE INDEX trainings_by_agent ON trainings (agent_id, state);

CREATE TRIGGER training_lost_a_source AFTER UPDATE OF memory_id ON trainings WHEN new.memory_id IS NULL BEGIN
    UPDATE trainings SET state = 'withdrawn', verdict = '' WHERE id = new.id;
    UPDATE outbox SET text = '', file = NULL WHERE key IN ('train:' || new.id || ':outcome', 'train:' || new.id || ':curve');
    INSERT OR IGNORE INTO jobs (kind, key, lane, ids, priority, due) VALUES (
        'discard', 'withdraw:' || new.id, 'withdraw:' || new.id,
        json_object('training', new.id, 'tell', old.state IN ('queued', 'on')), 10, 0
    );
END;

CREATE TRIGGER trained_on_opted_out AFTER UPDATE OF opted_out ON people WHEN new.opted_out BEGIN
    DELETE FROM memories WHERE id IN (
        SELECT trainings.memory_id FROM trainings JOIN sources ON sources.memory_id = trainings.memory_id
        JOIN memories AS origin ON origin.id = source_id WHERE origin.author_id = new.id
    );
END;
