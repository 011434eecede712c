"""What predicts. A decision holds no training set."""
