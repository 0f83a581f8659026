"""The models that predict the next action, and the code that fits, scores, chooses and loads them."""
