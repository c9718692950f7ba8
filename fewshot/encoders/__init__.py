"""Encoders turn an image into a set of vectors, one per mapper. `registry` lists them and their families."""
