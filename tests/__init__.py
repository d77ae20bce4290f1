import os

# As the stages set it, and before torch loads, so that a busy machine does not stall the tests.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")
