"""The portal: pages, the JSON API and who may use them. It holds no batch logic."""
