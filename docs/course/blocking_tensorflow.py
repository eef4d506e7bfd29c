"""Lesson 3 on TensorFlow, which this needs: two waiting peeks take up a pool of two threads."""

import os
import threading

import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
first = tf.raw_ops.StagePeek(index=0, dtypes=[tf.int32], shared_name="area")
put = tf.raw_ops.Stage(values=[42], shared_name="area")
session = tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=2))

for name, step in [("first peek", first), ("second peek", first), ("put", put)]:
    client = threading.Thread(target=session.run, args=[step])
    client.start()
    client.join(timeout=2)
    print(f"{name}: {'still waiting' if client.is_alive() else 'done'}", flush=True)
os._exit(0)  # The threads cannot be stopped.
