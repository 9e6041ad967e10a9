"""Real jobs that time themselves, for the benchmarks of goodput and of pauses."""
