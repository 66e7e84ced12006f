"""What a file would do: for plans, previews and guards."""
