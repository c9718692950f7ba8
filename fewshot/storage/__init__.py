"""Where files live, how they are written whole, and what their formats share."""
