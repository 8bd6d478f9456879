"""The figures printed in Zeng et al. (2016), to show beside ours. Accuracies are in percent.

Z. Zeng, Z. Wen, S. Yi, S. Zeng, Y. Zhu, Q. Liu and Q. Tong, "Classification of Error-Diffused
Halftone Images Based on Spectral Regression Kernel Discriminant Analysis". Open access, CC BY.
"""


def _by_size(first: int, rows: dict) -> dict:
    return {
        name: {first + 1000 * step: float(figure) for step, figure in enumerate(row.split())}
        for name, row in rows.items()
    }


ACCURACY_BY_SIZE = {
    12000: _by_size(  # Table 1
        2000,
        {
            "F00": "97.750 97.500 99.050 99.150 99.150 99.150 99.100 98.950 98.900",
            "F10": "99.950 99.950 100.00 100.00 100.00 100.00 100.00 100.00 100.00",
            "F11": "99.500 99.250 99.350 99.400 99.200 99.350 99.300 99.300 99.450",
            "Fall": "99.100 99.100 99.450 99.500 99.650 99.650 99.650 99.650 99.600",
        },
    ),
    24000: _by_size(  # Table 2
        14000,
        {
            "F00": "95.810 95.878 95.413 95.286 94.933 98.580 98.100 98.267 98.650",
            "F10": "97.600 97.378 97.150 96.957 96.450 99.680 99.600 99.533 99.300",
            "F11": "96.420 96.256 95.925 95.614 95.000 99.040 98.825 98.700 98.400",
            "Fall": "97.230 97.100 96.888 96.686 96.233 99.680 99.600 99.533 99.350",
        },
    ),
}
ACCURACY_BY_METHOD = {  # Table 3
    "F00 + SR": 98.40,
    "F10 + SR": 99.53,
    "F11 + SR": 98.74,
    "Fall + SR": 99.54,
    "ECF + BP": 90.04,
    "LMS + Bayes": 90.38,
    "G10 + ML": 98.32,
    "G11 + ML": 96.15,
}
TRAIN_SECONDS_BY_SIZE = _by_size(  # Table 4
    14000,
    {
        "F00": "65.208 78.317 94.660 110.47 129.32 150.18 178.94 205.11 513.54",
        "F10": "65.851 78.796 95.113 110.70 130.97 150.76 173.98 198.95 240.10",
        "F11": "65.662 79.936 95.173 110.69 130.33 150.63 174.41 198.34 239.96",
        "Fall": "68.902 82.554 99.189 115.27 135.34 156.71 179.94 204.85 288.36",
    },
)
TEST_SECONDS_BY_SIZE = _by_size(  # Table 4
    14000,
    {
        "F00": "6.3742 6.2583 5.8530 5.5251 4.8792 4.4947 3.7872 3.0375 4.3393",
        "F10": "6.3674 6.0804 5.7496 5.503 4.9287 4.3261 3.6775 3.0353 2.9631",
        "F11": "6.5226 6.1817 5.7826 5.3778 4.8531 4.5513 3.7137 2.9735 3.0597",
        "Fall": "10.200 9.8393 9.3112 8.7212 8.016 6.902 5.8556 4.9363 3.6921",
    },
)
SECONDS_BY_METHOD = {  # Table 5: training and test, with 12,000 halftones each.
    "G10 + ML": (110.42, 1.2),
    "F10 + RBF": (76.39, 276.0),
    "F10 + BP": (2966.7, 3.6),
    "F10 + SVM": (49.297, 62.4),
    "F10 + SR": (43.9337, 6.3161),
}
ACCURACY_BY_VARIANCE = _by_size(  # Table 6
    14000,
    {
        0.01: "95.570 95.422 95.425 95.529 95.217 98.440 98.200 98.033 97.950",
        0.1: "95.370 95.233 95.188 95.157 94.867 98.200 98.000 97.767 98.000",
        0.5: "94.580 94.522 94.600 94.671 94.567 98.320 98.225 98.033 98.550",
        1: "93.060 93.067 93.013 93.343 93.200 96.980 97.175 96.800 97.350",
    },
)
BASELINES_BY_VARIANCE = {  # Table 7
    "ECF + BP": {0.01: 89.5, 0.1: 88.1333, 0.5: 79.7333, 1: 61.5},
    "LMS + Bayes": {0.01: 88.7577, 0.1: 78.4264, 0.5: 40.2682, 1: 33.8547},
    "G10 + ML": {0.01: 97.9981, 0.1: 96.8315, 0.5: 82.9169, 1: 64.3861},
}
MACHINE = "The paper's times are from MATLAB on a Pentium G2030."


def shown(figure: float | None) -> str:
    """A table cell, which is a dash where the paper has nothing."""
    return "-" if figure is None else f"{figure:.2f}"
