ALTER TABLE threads ADD COLUMN parent TEXT;  -- the platform id of the channel that a platform thread is in
CREATE INDEX messages_by_platform_id ON messages (platform_id);
