"""Page classification for splitting a fax: first pages, cover sheets, blank pages and rotation."""
