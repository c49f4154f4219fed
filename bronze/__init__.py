"""Sources to `bronze.payloads`, understanding nothing of the content."""
