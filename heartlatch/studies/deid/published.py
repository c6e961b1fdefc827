"""The figures of Akhtar's thesis (2022), by table. Pairs are the private accuracy, then the diagnosis's."""

from typing import Any

from heartlatch.privacy.choice import Method

PUBLISHED: dict[str, Any] = {
    "raw_spectrum": {  # tables 3 to 6
        Method.SINUSOIDS_10: {"AdaBoost": (0.527, 0.226), "Neural net": (0.564, 0.299)},
        Method.SINUSOIDS_20: {"AdaBoost": (0.527, 0.226), "Neural net": (0.556, 0.278)},
    },
    "sinusoid_gains": {  # table 7, in the order of `CLASSIFIERS`
        Method.SINUSOIDS_10: (3.55, 15.45, 8.88, 5.32, 36.11, 2.49, 0.652),
        Method.SINUSOIDS_20: (3.43, 2.09, 13.85, 4.05, 19.44, 5.16, 0.989),
    },
    "low_pass": (  # table 8
        (0.635, 0.619, 0.656, 0.579, 0.623, 0.597, 0.587, 0.576, 0.583, 0.581, 0.522),
        (0.734, 0.733, 0.719, 0.732, 0.702, 0.687, 0.686, 0.682, 0.671, 0.670, 0.585),
    ),
    "low_pass_gain": 1.54,  # table 9
    "centroid": {"before": (0.607, 0.371), "after": (0.559, 1.0), "gain": 8.48},  # tables 10 and 11
    "order": (6, 1, 5, 7, 0, 4, 3, 2),  # table 12
    "steps": (
        (0.496, 0.516, 0.528, 0.592, 0.586, 0.597, 0.601, 0.607),
        (0.255, 0.298, 0.311, 0.347, 0.388, 0.382, 0.369, 0.371),
    ),
    "selection": {  # tables 13, 15 and 17
        "KNN": {"age": [7, 6, 5], "diagnosis": [5, 6], "hamming": 1, "gain": 4.73},
        "AdaBoost": {"age": [7, 6, 5], "diagnosis": [7, 5], "hamming": 1, "gain": 32.1},
        "GNB": {"age": [7, 5, 6], "diagnosis": [7, 5, 0, 6], "hamming": 1, "gain": 1.84},
    },
    "ages": {
        "NORM": (306, 47),
        "MI": (142, 211),
        "STTC": (144, 209),
        "CD": (143, 210),
        "HYP": (163, 190),
    },  # 14
}
