-- The names that the code and the manual use. SQLite carries them into indexes, triggers and references.
ALTER TABLE memories RENAME COLUMN passing TO ephemeral;
ALTER TABLE memories RENAME COLUMN shelf TO partition;
ALTER TABLE shelves RENAME COLUMN shelf TO partition;
ALTER TABLE shelves RENAME TO partitions;
ALTER TABLE inward RENAME TO agent_state;
ALTER TABLE owed RENAME TO pending_work;
ALTER TABLE uploads RENAME COLUMN reading_id TO batch_id;
ALTER TABLE documents RENAME COLUMN reading_id TO batch_id;
ALTER TABLE readings RENAME TO upload_batches;
