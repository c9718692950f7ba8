"""Window tokens on DINOv2."""
