"""What a defender can infer from its own evidence and the recipe: a filter over all the incidents that can happen.

A *particle* is one course of events, run through the real simulator without noise. After each window a Kalman gain
pulls its plant towards the readings, and its weight is multiplied by the likelihood of that window's evidence. Nothing
here can reach a true episode. docs/reference/filter.md describes the method.
"""
