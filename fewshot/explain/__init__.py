"""Looking inside the model: saliency maps, and layouts of its features."""

MAX_POINTS = 5_000  # on a map
