"""Every patch of Keras and TensorFlow. `table.toml` lists them all, and docs/architecture.md says how they work."""
