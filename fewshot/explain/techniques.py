"""The ways to make a saliency map, with a line of help each. Loads no torch."""

from fewshot.errors import InputError

TECHNIQUES = {
    "hirescam": ("HiResCAM", "Grad-CAM with a gradient for each place: how much the features there add to the match."),
    "grad-cam": ("Grad-CAM", "Where the kinds of feature that help the match are found, even outside a window."),
    "integrated-gradients": ("Integrated Gradients", "What each pixel adds as the photo goes from blurred to sharp."),
    "gradient": ("Gradient", "The SetFeat paper's method: the pixels where a tiny change moves the match most."),
    "smoothgrad": ("SmoothGrad", "The gradient, averaged over noisy copies of the photo. Slow."),
    "attention": ("Attention", "Where the mapper looks. It is the same for every class."),
}
SIGNED = ("hirescam", "grad-cam", "integrated-gradients")  # these tell evidence for from evidence against

# For each family of encoder, the quick one that does best at both blurring and pointing: see benchmarks/saliency.py.
DEFAULTS = {"dinov2": "hirescam", "setfeat": "integrated-gradients"}


def check_technique(technique: str) -> None:
    if technique not in TECHNIQUES:
        raise InputError(f"There is no saliency method {technique!r}. Choose from: {', '.join(TECHNIQUES)}.")
