"""Settings, their defaults, and the flags that say what a file leaves out."""
