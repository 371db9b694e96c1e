import platform
import subprocess
import sys

import pytest

LOOP = """
import resource
from pathlib import Path
from lungseg_monai.core.memory import keeping_freed_memory

def turn():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    arrays = [bytearray(2**23) for _ in range(20)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

def pages():
    return int(Path("/proc/self/statm").read_text().split()[1])

with keeping_freed_memory():
    first, second, held = turn(), turn(), pages()
print(first, second, (held - pages()) * resource.getpagesize())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is told what to keep")
def test_a_loop_uses_its_memory_again_and_gives_it_back_at_the_end():
    output = subprocess.run([sys.executable, "-c", LOOP], capture_output=True, text=True, check=True).stdout
    first, second, given_back = map(int, output.split())
    assert second < first / 10 and given_back > 18 * 2**23
