"""From a user's columns to the numbers that built-in learners read."""
