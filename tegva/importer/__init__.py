"""Users' own tables, read as people and spreadsheets save them."""
