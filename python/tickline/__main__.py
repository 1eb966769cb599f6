import sys

from tickline._cli.main import main

sys.exit(main())
