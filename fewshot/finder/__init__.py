"""Finding, tagging and counting the things in photos, from a few boxed photos or from names."""

SUFFIX = ".finder"  # of a saved finder
