import sys

# The current folder may hold a token.py or a resource.py, which would hide modules that we need.
if not sys.flags.safe_path:
    del sys.path[0]

from tickline._cli.main import main

sys.exit(main())
