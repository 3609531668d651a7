-- The character that a person plays in a thread.
CREATE TABLE personas (
    thread_id   INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    person_id   INTEGER NOT NULL REFERENCES people,
    name        TEXT NOT NULL,
    description TEXT NOT NULL,
    PRIMARY KEY (thread_id, person_id)
) WITHOUT ROWID;

CREATE TABLE lorebooks (
    thread_id INTEGER PRIMARY KEY REFERENCES threads ON DELETE CASCADE,
    book      TEXT NOT NULL  -- JSON, as in a card
);

-- The replies for which a sticky entry, or one with a cooldown, has fired.
CREATE TABLE lore_timers (
    message_id INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    entry      TEXT NOT NULL,  -- a digest of its text
    PRIMARY KEY (message_id, entry)
) WITHOUT ROWID;

-- The versions of a reply that were not chosen. Each goes with that reply, and with anything that was in its prompt.
CREATE TABLE alternatives (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    round_id INTEGER NOT NULL,
    number   INTEGER NOT NULL,
    text     TEXT NOT NULL,
    footer   TEXT NOT NULL
);
CREATE INDEX alternatives_by_round ON alternatives (round_id);
CREATE TABLE alternative_sources (
    alternative_id INTEGER NOT NULL REFERENCES alternatives ON DELETE CASCADE,
    role           TEXT NOT NULL,
    source_id      INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    PRIMARY KEY (alternative_id, role, source_id)
) WITHOUT ROWID;
CREATE INDEX alternative_sources_by_source ON alternative_sources (source_id);
CREATE TRIGGER alternative_source_deleted AFTER DELETE ON alternative_sources BEGIN
    DELETE FROM alternatives WHERE id = old.alternative_id;
END;
CREATE TRIGGER chosen_reply_deleted AFTER DELETE ON messages WHEN old.round_id IS NOT NULL BEGIN
    DELETE FROM alternatives WHERE round_id = old.round_id;
END;

-- A question that a person has been asked, and when it is to be asked again. It goes with its source.
CREATE TABLE flashcards (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    person_id INTEGER NOT NULL REFERENCES people,
    thread_id INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    source_id INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    question  TEXT NOT NULL,
    answer    TEXT NOT NULL,
    quote     TEXT NOT NULL,
    schedule  TEXT NOT NULL,  -- JSON: the state of FSRS. Empty until the first answer
    due       REAL NOT NULL,
    misses    INTEGER NOT NULL
);
CREATE INDEX flashcards_by_person ON flashcards (person_id, due);
CREATE INDEX flashcards_by_source ON flashcards (source_id);

CREATE TABLE quizzes (
    thread_id INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    person_id INTEGER NOT NULL REFERENCES people,
    state     TEXT NOT NULL,  -- JSON: ids and counts, never text
    PRIMARY KEY (thread_id, person_id)
) WITHOUT ROWID;
