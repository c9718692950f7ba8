"""The HTTP service. It stores nothing, and never fetches a URL or reads a path for a client."""
