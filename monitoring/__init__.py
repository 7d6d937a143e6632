"""How an instance is doing: what it counts, what it probes, and what it makes of that."""
