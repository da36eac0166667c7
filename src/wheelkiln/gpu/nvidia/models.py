"""The GPUs that people know, by compute capability."""

NAMES = {
    35: "K40", 37: "K80",
    50: "GTX 750", 52: "M40, GTX 980", 53: "Jetson Nano",
    60: "P100", 61: "P40, GTX 1080", 62: "Jetson TX2",
    70: "V100", 72: "Jetson Xavier", 75: "T4, RTX 20",
    80: "A100", 86: "A10, RTX 30", 87: "Jetson Orin", 89: "L4, L40S, RTX 40",
    90: "H100, H200",
    100: "B200", 103: "B300", 107: "Rubin", 110: "Jetson Thor",
    120: "RTX 50", 121: "GB10",
}  # fmt: skip
# Stands for the GPUs to come, on which only plain PTX runs.
FUTURE = 1000
