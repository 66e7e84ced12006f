"""Manifests in the archive, and bringing a restored database up to them."""
