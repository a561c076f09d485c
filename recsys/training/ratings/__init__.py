"""Trainers of the models that learn from ratings or labels, and change only with retraining."""
