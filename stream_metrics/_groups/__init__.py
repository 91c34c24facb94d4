"""The wrappers that group rows: by slice, by step of time, or the last so many."""
