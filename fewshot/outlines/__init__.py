"""The things in a photo, whatever their class: SAM's outlines, ranked with DINOv2's patches."""
