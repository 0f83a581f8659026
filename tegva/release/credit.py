"""The credit that every datasheet and export gives to the work that defines TE-GvA."""

CREDIT = (
    'TE-GvA is the work of Ali Mohammadi Ruzbahani: "Gather or Act? Belief-Level Counterfactual Labels for '
    'Deadline-Aware Incident Response in Cyber-Physical Systems", arXiv:2611.03974. The published dataset is '
    "doi:10.5281/zenodo.23830595, under CC BY 4.0. tegva is a separate implementation."
)
