"""`tegva learn`: improve on a playbook by learning, from tegva's own labels, where to depart from it."""
