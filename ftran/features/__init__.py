"""A folder for each feature, with its commands and the steps that it adds to the engine."""
