"""A slow import is needed for a single short call."""

import sympy


def main():
    print(sympy.isprime(97), sum(range(10_000_000)))


main()
