"""Finding photos in folders, zips and lists, and the one rule that gives them classes."""
