"""The linear-noise approximation: Gaussian fluctuations about the solution of the rate equations."""
