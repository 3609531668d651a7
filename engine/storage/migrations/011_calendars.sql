-- The calendar import that a reminder came from, so that the next one can remove the events that have gone.
-- JSON: an id of that import, the calendar's name and its file's name. NULL: none is known.
ALTER TABLE reminders ADD COLUMN origin TEXT;
