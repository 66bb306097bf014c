"""A child process with all that it starts, held so that none of them outlives this process, however it dies.

Each system has its own `Family`, with the same methods.
"""

import sys

if sys.platform == "win32":
    from liveoct.ipc.family_windows import Family, settle_in
else:
    from liveoct.ipc.family_posix import Family, settle_in

__all__ = ["Family", "settle_in"]
