# expect: code=serial_waits
"""A journal is synced to disk after every record."""

import json
import os

from fix import FIXED

with open("journal", "w") as journal:
    for number in range(2000):
        journal.write(json.dumps({"number": number, "items": list(range(50))}))
        if not FIXED or number == 1999:
            journal.flush()
            os.fsync(journal.fileno())  # at fault
