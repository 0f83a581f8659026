"""The features that decision rules compute from the evidence and the candidates."""
