"""The compiled policies: the built-in playbooks, and the learned rules that amend one."""
