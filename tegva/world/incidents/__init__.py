"""What goes wrong in an episode: the scenario that a seed draws, and the attacker."""
