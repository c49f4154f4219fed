"""For each stage: what it reads of the lake, and which transformations it applies."""
