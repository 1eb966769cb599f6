"""Recording across processes: starting children's recordings, and following a parent's."""
