"""The Spark session, table declarations, and Delta reads and writes."""
