"""What the gateway tells of the herd, in ICAR's terms, and the remarks that it takes."""
