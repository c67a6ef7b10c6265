"""Keras 2 and 3 models, live or stored. Either is traced once, with placeholders where its weights would be."""
