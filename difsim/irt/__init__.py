"""Item response models, fitted to two groups at once."""
