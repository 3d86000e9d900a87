"""The commands. Each imports what it needs when it runs, so that starting is quick."""
