"""Taking a file back."""
