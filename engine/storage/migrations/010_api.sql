-- What the API's clients have sent before, so that a history is stored once and goes on in its own thread.
CREATE TABLE api_history (
    digest    BLOB PRIMARY KEY,  -- keyed by the person's API key, so that it confirms no guess at a forgotten text
    thread_id INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    time      REAL NOT NULL
) WITHOUT ROWID;
CREATE INDEX api_history_by_thread ON api_history (thread_id, time);
