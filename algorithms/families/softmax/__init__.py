"""The softmax template."""
