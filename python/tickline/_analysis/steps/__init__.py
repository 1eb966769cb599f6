"""Where each step of a loop begins and ends, and where its time went."""
