"""Off-policy estimates: what another rule would have cost, judged from the actions that were logged."""
