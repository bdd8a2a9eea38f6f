import sys

from bayes_linclass.cli import main

if __name__ == "__main__":
    sys.exit(main())
