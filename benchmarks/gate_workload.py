"""Four stages of arithmetic: `gate_workload.py ITERATIONS [EXTRA]`.

EXTRA is added to the stage called "transform", as a share of all the work.
"""

import sys

import tickline

STAGES = {"load": 0.3, "parse": 0.25, "transform": 0.2, "write": 0.25}
SLOWED = "transform"
BATCHES = 10


def churn(iterations):
    state = 1
    for _ in range(iterations):
        state = (state * 31 + 7) % 1_000_003
    return state


def main(iterations, extra):
    for _ in range(BATCHES):
        for stage, share in STAGES.items():
            with tickline.span(stage):
                churn(round(iterations / BATCHES * (share + extra * (stage == SLOWED))))


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 0)
