"""Looking inside the model: saliency maps, and layouts of its features."""
