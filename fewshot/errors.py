"""The errors whose messages are written for users."""


class FewshotError(Exception):
    """A problem that the user can mend. The message names the cause."""


class InputError(FewshotError, ValueError):
    """A file, label or setting that can't be used."""


class DownloadError(FewshotError):
    """Pretrained weights are not on disk and can't be fetched."""


class StorageError(FewshotError, OSError):
    """A file can't be written, as when the disk is full."""
