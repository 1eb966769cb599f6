"""What a device ran: the kinds of its kernels, its graphs, and what it paid for only once."""
