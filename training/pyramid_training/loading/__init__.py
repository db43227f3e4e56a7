"""Loading the agent that a user names: a built-in, a run, a weights file, a zip or an import."""
