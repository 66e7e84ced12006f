"""What a user can see and do, for the pages and the JSON API alike.

Each function takes the user and an engine, checks the user's right, and returns results in which
`sensitive` values are already masked.
"""
