"""Logged models: `log_model` and `Callback` write them, so that any run exports without the model's code."""
