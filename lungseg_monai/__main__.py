"""`python -m lungseg_monai` is `lungseg`."""

import sys

from lungseg_monai.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
