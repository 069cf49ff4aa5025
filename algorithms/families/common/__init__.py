"""What the engines of several families share."""
