import sys
from pathlib import Path

# These tests share their helpers with the benchmarks, as top-level modules.
sys.path.append(str(Path(__file__).parent))
