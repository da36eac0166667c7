"""`needs` and `check` on popular wheels for Windows and macOS, with other tools as judges."""

WIN = "-cp311-cp311-win_amd64"
WINDOWS = {
    "cryptography": ("51.0.1", "-cp311-abi3-win_amd64"),
    "cupy-cuda12x": ("14.3.0", WIN),
    "h5py": ("3.16.0", WIN),
    "lxml": ("6.2.1", WIN),
    "numpy": ("2.4.6", WIN),
    "onnxruntime": ("1.32.0", WIN),
    "opencv-python-headless": ("5.1.0.95", "-abi3-win_amd64"),
    "pandas": ("3.1.2", WIN),
    "pillow": ("13.0.0", WIN),
    "pyarrow": ("27.0.0", WIN),
    "scikit-learn": ("1.9.1", WIN),
    "scipy": ("1.17.1", WIN),
    "torch": ("2.13.0", WIN),
    "torchvision": ("0.24.1", WIN),
    "xgboost": ("3.2.0", "-none-win_amd64"),
}
MAC = "-cp311-cp311-macosx_"
MACOS = {
    "cryptography": ("51.0.1", "-cp311-abi3-macosx_11_0_arm64"),
    "grpcio": ("1.86.1", f"{MAC}11_0_universal2"),
    "h5py": ("3.16.0", f"{MAC}10_9_x86_64"),
    "lxml": ("6.2.1", f"{MAC}10_9_universal2"),
    "numpy": ("2.4.6", f"{MAC}14_0_arm64"),
    "onnxruntime": ("1.32.0", f"{MAC}14_0_arm64"),
    "opencv-python-headless": ("5.1.0.95", "-abi3-macosx_15_0_arm64"),
    "pandas": ("3.1.2", f"{MAC}11_0_arm64"),
    "pillow": ("13.0.0", f"{MAC}10_10_x86_64"),
    "pyarrow": ("27.0.0", f"{MAC}12_0_arm64"),
    "scikit-learn": ("1.9.1", f"{MAC}12_0_arm64"),
    "scipy": ("1.17.1", f"{MAC}10_14_x86_64"),
    "torch": ("2.13.0", f"{MAC}14_0_arm64"),
    "torchvision": ("0.24.1", f"{MAC}11_0_arm64"),
    "xgboost": ("3.2.0", "-none-macosx_12_0_arm64"),
}
