"""Small models, trained on generated data, that show how names in TensorFlow become names in ONNX.

Each script has a function `train(logdir)`, and runs by itself: `python demo/cnn.py logs/cnn`.
"""

RUNS = ("unnamed", "named", "recommender", "cnn", "lstm", "transformer", "subclassed", "v1_scopes", "v1_rnn", "int8")
