description: Link TensorRT into the targets that depend on it.
tensorrt:
  enable: on
