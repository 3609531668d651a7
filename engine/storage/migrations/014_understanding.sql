-- Whom or what a claim is about. Its names are in the claims, so that they are forgotten with them.
CREATE TABLE entities (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    person_id INTEGER UNIQUE REFERENCES people,  -- if it is someone who writes here
    is_place  INTEGER NOT NULL DEFAULT 0  -- a place or an organisation, whose name means the same to everyone
);

ALTER TABLE claims DROP COLUMN is_change;
ALTER TABLE claims ADD COLUMN subject_id INTEGER;
ALTER TABLE claims ADD COLUMN object_id INTEGER;
ALTER TABLE claims ADD COLUMN said_id INTEGER;  -- the message that states it. NULL: someone typed it in a command
ALTER TABLE claims ADD COLUMN fact_id INTEGER;  -- for a relation: the fact with which it ends
ALTER TABLE claims ADD COLUMN quote TEXT NOT NULL DEFAULT '';
ALTER TABLE claims ADD COLUMN topic TEXT NOT NULL DEFAULT '';  -- empty until its message has been read again
ALTER TABLE claims ADD COLUMN state TEXT NOT NULL DEFAULT 'lasting';
ALTER TABLE claims ADD COLUMN importance INTEGER NOT NULL DEFAULT 2;
ALTER TABLE claims ADD COLUMN is_hearsay INTEGER NOT NULL DEFAULT 0;
CREATE INDEX claims_by_subject_id ON claims (subject_id);
CREATE INDEX claims_by_message ON claims (said_id);
CREATE INDEX claims_by_fact ON claims (fact_id) WHERE fact_id IS NOT NULL;

-- Facts and notes that are always in the prompt.
CREATE TABLE pins (
    memory_id INTEGER PRIMARY KEY REFERENCES memories ON DELETE CASCADE
);

-- What people have decided about a message's facts, which holds when those are made again.
CREATE TABLE decisions (
    message_id INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    terms      TEXT NOT NULL,  -- those that the fact shares with the message. Empty: it may be any of its facts
    decision   TEXT NOT NULL,  -- 'pinned' or 'unwanted'
    PRIMARY KEY (message_id, terms)
) WITHOUT ROWID;
INSERT OR IGNORE INTO decisions
    SELECT message_id, '', 'unwanted' FROM not_to_remake JOIN memories ON id = source_id
    WHERE not_to_remake.kind IN ('fact', 'relation') AND message_id IS NOT NULL;

-- What the model found the message to be, such as 'question' or 'praise'. NULL: it is still to be read.
-- 'earlier': it was read before this column existed. 'unusable': the model wrote nothing usable about it.
ALTER TABLE talk ADD COLUMN act TEXT;
ALTER TABLE talk ADD COLUMN rejected INTEGER NOT NULL DEFAULT 0;  -- notes on it that failed the checks
DROP TRIGGER talk_added;
CREATE TRIGGER talk_added AFTER INSERT ON memories WHEN new.message_id IS NOT NULL AND NOT new.ephemeral BEGIN
    INSERT INTO talk (memory_id, thread_id, position, roleplay)
    SELECT new.id, id, new.position, coalesce(json_extract(channel, '$.roleplay'), 0)
    FROM threads WHERE id = new.thread_id;
END;

-- A claim has the time of the message that states it.
UPDATE claims SET said_id = (
    SELECT said.id FROM sources JOIN memories AS said ON said.id = source_id
    JOIN memories AS own ON own.id = sources.memory_id
    WHERE sources.memory_id = claims.memory_id AND role = 'origin' ORDER BY said.time != own.time, said.id LIMIT 1);
UPDATE claims SET quote = coalesce((SELECT substr(text, 1, 300) FROM memories WHERE id = said_id), '');

-- A name means its speaker, or else the one person who has written under it in that thread.
INSERT INTO entities (id, person_id) SELECT id, id FROM people;
CREATE TEMP TABLE members AS
    SELECT thread_id, speaker, min(person_id) AS person_id FROM messages WHERE person_id IS NOT NULL
    GROUP BY thread_id, speaker HAVING count(DISTINCT person_id) = 1;
CREATE INDEX temp.members_by_name ON members (thread_id, speaker);
UPDATE claims SET
    subject_id = iif(subject = own.speaker, own.author_id,
                     (SELECT person_id FROM members WHERE thread_id = own.thread_id AND speaker = subject)),
    object_id = iif(object = own.speaker, own.author_id,
                    (SELECT person_id FROM members WHERE thread_id = own.thread_id AND speaker = object))
FROM memories AS own WHERE own.id = memory_id AND own.author_id IS NOT NULL;
UPDATE claims SET is_hearsay = 1 WHERE subject_id != voice;
DROP TABLE members;

-- Any other name is one entity for each speaker. Its number follows the people's.
CREATE TEMP TABLE named (id INTEGER PRIMARY KEY, voice INTEGER, key TEXT, UNIQUE (voice, key));
INSERT INTO named (voice, key)
    SELECT voice, subject_key FROM claims WHERE subject_id IS NULL UNION
    SELECT voice, object_key FROM claims WHERE object_id IS NULL AND object_key IS NOT NULL;
INSERT INTO entities (id) SELECT id + (SELECT coalesce(max(id), 0) FROM people) FROM named;
UPDATE claims SET
    subject_id = coalesce(subject_id, (SELECT coalesce(max(id), 0) FROM people)
                                      + (SELECT id FROM named WHERE voice = claims.voice AND key = subject_key)),
    object_id = coalesce(object_id, (SELECT coalesce(max(id), 0) FROM people)
                                    + (SELECT id FROM named WHERE voice = claims.voice AND key = object_key));
DROP TABLE named;

-- A relation ends with the fact that has both its names. A tie to the speaker, as in "my sister", outlasts that fact.
UPDATE claims AS relation SET fact_id = (
    SELECT min(id) FROM claims AS fact JOIN memories ON id = fact.memory_id
    WHERE fact.said_id = relation.said_id AND kind = 'fact' AND instr(text, relation.subject)
    AND instr(text, relation.object))
WHERE predicate IS NOT NULL AND object_id != voice;

-- What has been read stays so. A conversation with work still queued is read again, which that work now depends on.
UPDATE talk SET act = 'earlier' WHERE conversation_id NOT IN (
    SELECT json_extract(ids, '$.conversation') FROM jobs WHERE kind IN ('enrich', 'digest', 'lesson', 'intentions'))
    AND conversation_id IS NOT NULL;
UPDATE jobs SET cursor = 0 WHERE kind = 'digest';
