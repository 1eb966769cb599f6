"""Collectives: their sizes and bandwidth and, across ranks, who waited for whom."""
