"""From `import edgeface` to the first result in a new process with a warm cache, and the peak memory.

python benchmarks/startup.py FRAME
"""

import statistics
import subprocess
import sys

PROGRAM = """
import resource, sys, time
start = time.perf_counter()
import edgeface
edgeface.Pipeline()(sys.argv[1])
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
assert "torch" not in sys.modules
"""

if __name__ == "__main__":
    runs = [subprocess.check_output([sys.executable, "-c", PROGRAM, sys.argv[1]]).split() for _ in range(8)]
    seconds, megabytes = (statistics.median(map(float, column)) for column in zip(*runs[1:], strict=True))
    print(f"{seconds:.2f} s, {megabytes:.0f} MB")
