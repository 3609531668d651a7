-- Set from the start of an attempt until its end is noted, so it is still set after the process was killed.
ALTER TABLE jobs ADD COLUMN is_running INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN kills INTEGER NOT NULL DEFAULT 0;  -- in a row, while it was running
