"""Whether scikit-learn's own tools made the call, in which case what looks like a slip is meant."""

import sys
from types import FrameType


def called_from(package: str) -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_globals.get("__name__", "").startswith(f"{package}."):
            return True
        frame = frame.f_back
    return False
