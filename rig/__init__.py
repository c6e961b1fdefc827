"""What the tests and the benchmarks share: real programs to run, and links to them that can misbehave."""
