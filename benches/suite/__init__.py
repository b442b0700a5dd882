"""The benchmarks that `benches/run` runs. docs/performance.md gives the method of each."""
