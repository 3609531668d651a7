-- What the API's clients have sent before, so that a history is stored once and goes on in its own thread.
CREATE TABLE api_history (
    digest     BLOB PRIMARY KEY,
    thread_id  INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    message_id INTEGER NOT NULL,  -- no reference: that it is gone tells that it has been forgotten
    time       REAL NOT NULL
) WITHOUT ROWID;
CREATE INDEX api_history_by_thread ON api_history (thread_id, time);
