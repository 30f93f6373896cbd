"""The `tilemark` command."""

import os
import signal
import sys

from . import _native

# A worker imports this very package, and nothing from the folder that it runs in.
WORKER = "import sys; sys.path.append(sys.argv.pop(1)); from tilemark.__main__ import main; main()"


def main() -> None:
    # Python's handler would wait for the native call to end.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    packages = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    sys.exit(_native.main(["tilemark", *sys.argv[1:]], [sys.executable, "-I", "-S", "-c", WORKER, packages]))


if __name__ == "__main__":
    main()
