"""Tables and graphs in and out of files."""
