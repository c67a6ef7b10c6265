import tensorflow as tf
from tensorflow.python.eager import context


def trace_on():
    """Starts a trace without what the functions of an earlier test's trace have recorded since."""
    tf.summary.trace_on()
    context.export_run_metadata()
