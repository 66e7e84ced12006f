"""Why a file is held, and what people decide about it."""
