"""Round weights to the back end's precision, as NumPy arrays that the disk cache can hold."""

import ml_dtypes
import numpy as np

from kokanee.backends.base import DistanceBias, Linear, Norm, Packed, Table, Weight

FLOAT16_MAX = float(np.finfo(np.float16).max)
_ALIGN = 8  # cuBLAS's fast kernels need a result's rows to start at multiples of 16 bytes


def pack(weight: Weight, precision: str) -> Packed:
    """Matrices are rounded. Gains and biases are small, and stay float32."""
    match weight:
        case Linear(matrix, bias, listable):
            padded = np.pad(_rounded(matrix, precision), [(0, -len(matrix) % _ALIGN), (0, 0)])
            return {"matrix": padded, "shape": np.array(matrix.shape), "listable": np.array([listable])} | _bias(bias)
        case Norm(gain, bias):
            return {"gain": gain.astype(np.float32), "shape": np.array(gain.shape)} | _bias(bias)
        case Table(rows):
            return {"rows": _rounded(rows, precision), "shape": np.array(rows.shape)}
        case DistanceBias(values):
            return {"values": values.astype(np.float32), "shape": np.array(values.shape)}


def _bias(bias: np.ndarray | None) -> dict[str, np.ndarray]:
    return {} if bias is None else {"bias": bias.astype(np.float32)}


def _rounded(matrix: np.ndarray, precision: str) -> np.ndarray:
    if precision == "bfloat16":
        return matrix.astype(ml_dtypes.bfloat16).view(np.uint16)
    return (matrix.clip(-FLOAT16_MAX, FLOAT16_MAX) if precision == "float16" else matrix).astype(precision)
