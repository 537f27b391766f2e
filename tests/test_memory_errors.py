"""Running out of memory is a MemoryError, after which the model is whole."""

import subprocess
import sys

import pytest

from .backends import needs_native

SCRIPT = """
import resource, numpy as np, scipy.sparse, cautious
from cautious import kernels

def used():
    return int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()

text = "word " * 4_000_000
texts = [" ".join(f"w{i}x{j}" for j in range(500)) for i in range(3000)]
counts, y = scipy.sparse.eye(3000, format="csr"), np.arange(3000)
labels, confidence = np.zeros(8_000_000, np.int32), np.ones(8_000_000)
small = cautious.TextClassifier().fit(["red", "green"], [0, 1])
growing, maxi = cautious.TextClassifier(), cautious.MaxI()
jobs = [
    lambda: small.decide(text),
    lambda: small.learn(text, 1),
    lambda: growing.run(texts, y % 20),
    lambda: maxi.run(counts, y),
    lambda: kernels.commit_top_k(labels, confidence, 5),
]
for job in jobs:
    sizes = []
    for _ in range(3):
        resource.setrlimit(resource.RLIMIT_AS, (used() + 40 * 2**20, resource.RLIM_INFINITY))
        try:
            job()
        except MemoryError:
            sizes.append(used())
        resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
    if job in jobs[2:4]:  # these keep what they learned before they ran out
        assert sizes
    else:
        assert len(sizes) == 3 and sizes[2] <= sizes[1] + 2**20, sizes
assert small.n_learned_ == 2 and small.decide("red").label == 0
for model, documents in ((growing, texts), (maxi, counts)):
    assert model._fitted.table.sizes.sum() == model.n_learned_ > 0
    assert model.predict(documents[:1]) == 0
print("whole")
"""


@needs_native
@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and a limit on address space")
def test_failed_allocations():
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=False
    )
    assert result.stdout == "whole\n", result.stderr
