"""The names of the marks that say when a thread waited, and for what.

A mark's key is stored as its correlation id. _record/sources/waits.py and executors.py leave them.
"""

# A thread blocks from BEGINS to ENDS. A wait that times out is only a sleep, and has no ENDS.
BEGINS = "wait begins"
ENDS = "wait ends"

# The others say that a thread can go on only after something else. They are left whether or not it
# had to wait, since it might have to if times were different.
HAS_RESULT = "has a task's result"  # the key is the task's ticket
HAS_DRAINED = "has drained an executor"  # the key is the ticket of any of its tasks
HAS_JOINED = "has joined"  # the value is the id of a thread or a process
# This marks a thread's true end where its spans come from samples, and so end up to a sample late.
FINISHES = "finishes"

# In these pairs, the second mark follows the latest first one with its key.
SIGNALS, WAS_SIGNALLED = "signals", "was signalled"
SLEEPS, HAS_SLEPT = "sleeps", "has slept"  # the first one's value is the delay in seconds

# In these pairs, the nth second mark with a key follows the nth first one.
PUTS, HAS_GOT = "puts", "has got"
SENDS, HAS_RECEIVED = "sends", "has received"  # the key is the same in every process
