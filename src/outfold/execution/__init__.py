"""The fold loop, and the threads and processes that run it."""
