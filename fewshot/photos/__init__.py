"""A photo's source and digest, its decoding, and its thumbnails."""
