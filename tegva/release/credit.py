"""The summary of TE-GvA, and the credit to the work that defines it. Every datasheet and export carries both."""

SUMMARY = (
    "Counterfactual gather-or-act decisions on the Tennessee Eastman process. At each decision a defender holds "
    "evidence that expires, and each action it could take is labelled with its cost in simulated rollouts."
)
AUTHOR = "Ali Mohammadi Ruzbahani"
PAPER = (
    "Gather or Act? Belief-Level Counterfactual Labels for Deadline-Aware Incident Response in Cyber-Physical Systems"
)
PAPER_ID, DATASET_DOI = "2611.03974", "10.5281/zenodo.23830595"
CREDIT = (
    f'TE-GvA is the work of {AUTHOR}: "{PAPER}", arXiv:{PAPER_ID}. The published dataset is doi:{DATASET_DOI}, '
    "under CC BY 4.0. tegva is a separate implementation."
)
