"""DINOv2 and SigLIP 2 side by side: one for how a thing looks, the other for what it is called."""
