"""What people look at: exports and the report."""
