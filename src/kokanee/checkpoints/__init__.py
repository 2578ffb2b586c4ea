"""From each toolkit's files to one model description, and the cache of packed weights."""
