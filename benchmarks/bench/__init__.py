"""Six jobs, each timed beside two baselines. docs/performance.md has the method."""
