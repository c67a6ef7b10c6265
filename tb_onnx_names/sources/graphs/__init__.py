"""Sources that are stored TensorFlow graphs: SavedModels, logged traces and 1.x graphs."""
