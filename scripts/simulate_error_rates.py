"""Prints the gate's verdicts on 100 simulated cases, for each kind of noise and of change."""

from torchrl_bench.calibration import simulation

if __name__ == "__main__":
    print(simulation.table(100))
