"""The states of a candidate, as the leaderboard shows them."""

import enum


class State(enum.StrEnum):
    RUNNING = "running"
    FINISHED = "finished"  # it may be a member
    DROPPED = "dropped"  # a trial that others of its family beat
    STOPPED = "stopped"  # by a limit, the clock or Ctrl-C
    FAILED = "failed"
