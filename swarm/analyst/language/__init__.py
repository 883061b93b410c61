"""What code can read off a question without a model."""
