"""Hours to graded days, baselines and alerts. All of it is Arrow functions."""
