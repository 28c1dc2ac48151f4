"""Reading, resizing, cropping and augmenting images, with OpenCV's numbers."""

from ._decoding import imdecode, imread

__all__ = ["imdecode", "imread"]
