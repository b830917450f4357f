"""The benchmark suite: public tasks, a runner for any method, and comparable results."""
