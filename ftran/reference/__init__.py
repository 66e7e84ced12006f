"""The reference for keys, commands and codes, read from their definitions when it is asked for."""
