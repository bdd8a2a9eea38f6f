"""One thread at a time in the libraries that change the whole process's settings as they work.

pandas, ArviZ, PyMC and matplotlib swap the warning filters or their own options, and put them back
afterwards. Two threads that overlap put back each other's, and the change stays for good: it may
silence every later warning.
"""

import threading
from contextlib import AbstractContextManager

_LOCK = threading.RLock()


def exclusive() -> AbstractContextManager[bool]:
    return _LOCK
