"""The ways to make a saliency map, with a line of help each. Loads no torch."""

from fewshot.errors import check_choice

TECHNIQUES = {
    "hirescam": ("HiResCAM", "Grad-CAM with a gradient for each place: how much the features there add to the match."),
    "grad-cam": ("Grad-CAM", "Where the kinds of feature that help the match are found, even outside a window."),
    "integrated-gradients": ("Integrated Gradients", "What each pixel adds as the photo goes from blurred to sharp."),
    "gradient": ("Gradient", "The SetFeat paper's method: the pixels where a tiny change moves the match most."),
    "smoothgrad": ("SmoothGrad", "The gradient, averaged over noisy copies of the photo. Slow."),
    "attention": ("Attention", "Where the mapper looks. It is the same for every class."),
}
# These tell evidence for from evidence against. Grad-CAM has signs too, but gives a plain background the wrong one.
SIGNED = ("hirescam", "integrated-gradients")


def check_technique(technique: str) -> None:
    check_choice("saliency method", technique, TECHNIQUES)
