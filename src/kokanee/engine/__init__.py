"""The one loop, and the threads that run it."""
