import numpy as np

from ..harness import normal, op

SQUARE = normal(2, 3, 3) + 3 * np.eye(3, dtype="float32")
POSITIVE = SQUARE @ SQUARE.transpose(0, 2, 1) / 4
LOWER = np.tril(SQUARE)

CASES = [
    op("linalg.potrf", POSITIVE),
    op("linalg.potri", LOWER),
    *(
        op(f"linalg.{name}", triangle, normal(2, *shape), **options)
        for name in ("trmm", "trsm")
        for triangle, shape, options in [
            (LOWER, (3, 2), {}),
            (np.triu(SQUARE), (1, 3), {"transpose": True, "rightside": True, "lower": False, "alpha": 2}),
        ]
    ),
    op("linalg.syrk", normal(2, 3)),
    op("linalg_syrk", normal(2, 3), transpose=True, alpha=0.5),
    op("linalg.gelqf", normal(2, 2, 3), tolerance=1e-4),
    op("linalg.syevd", POSITIVE, tolerance=1e-4),
    op("linalg.inverse", SQUARE),
    op("linalg.det", SQUARE[0]),
    op("linalg.slogdet", -SQUARE),
    op("linalg.sumlogdiag", POSITIVE),
    op("linalg.extractdiag", SQUARE, offset=-1),
    op("linalg.makediag", normal(2, 2), offset=1),
    op("linalg.extracttrian", SQUARE[0], lower=False),
    op("linalg.extracttrian", SQUARE[0], offset=1),
    op("linalg.maketrian", normal(6)),
    op("linalg.maketrian", normal(2, 3), offset=-1, lower=False),
    op("khatri_rao", normal(2, 2), normal(3, 2), normal(1, 2), grad=False),
]
