"""TOML to frozen models."""
