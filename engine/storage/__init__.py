"""The SQLite database, called the record: connections, transactions, migrations and backups."""
