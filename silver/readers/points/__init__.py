"""Tables of work, in any container: a row for each point or patch of ground that a machine logged."""
