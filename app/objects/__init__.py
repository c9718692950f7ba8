"""The Objects page."""
