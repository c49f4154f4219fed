"""What the lake knows about itself: its ledger, boundaries, experiments and freshness."""
