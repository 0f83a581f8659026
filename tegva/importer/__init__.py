"""Read a user's table as people and spreadsheets save it. Start at `user_tables.read_table`."""
