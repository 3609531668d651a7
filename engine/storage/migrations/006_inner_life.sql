ALTER TABLE people ADD COLUMN profiled INTEGER;  -- whether agents may form a view of them. NULL: the gateway's default
ALTER TABLE people ADD COLUMN approachable INTEGER;  -- whether agents may speak to them first. NULL: as the channel has it

-- What a memory of the layer 'self' has besides its text. Whom it is about is its author, or else `other_id`.
CREATE TABLE inward (
    memory_id INTEGER PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
    state     TEXT NOT NULL,  -- engine/memory/inward.py lists them
    other_id  INTEGER REFERENCES agents,
    goal_id   INTEGER REFERENCES memories ON DELETE CASCADE,  -- the goal of a step or an action
    cues      TEXT NOT NULL,  -- words by which talk touches it
    task      TEXT,  -- the rest is an action's
    due       REAL,
    ended     REAL,
    outcome   TEXT
);
CREATE INDEX inward_by_goal ON inward (goal_id) WHERE goal_id IS NOT NULL;
CREATE INDEX inward_planned ON inward (due) WHERE state = 'planned';

-- When agents have spoken first. It outlasts what they asked about, or forgetting that would lift the limits.
CREATE TABLE openings (
    round_id  INTEGER PRIMARY KEY REFERENCES rounds,
    thread_id INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    person_id INTEGER NOT NULL REFERENCES people,
    action_id INTEGER NOT NULL,
    time      REAL NOT NULL
);
CREATE INDEX openings_by_thread ON openings (thread_id);
