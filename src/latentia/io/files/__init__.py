"""Files as people save them: read into tables, and written again with more in them."""
