"""The parts of maint/bench."""
