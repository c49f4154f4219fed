"""Animal sensors' statistics, from any reader, to one value for each animal, metric and hour."""
