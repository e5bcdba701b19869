"""The HTML report: what it holds, its charts, and its page."""
