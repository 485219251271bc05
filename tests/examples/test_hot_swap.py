import json
import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/hot_swap.py"


def test_a_trained_policy_is_swapped_in_and_no_request_is_lost():
    result = subprocess.run([sys.executable, EXAMPLE, "0.01"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    before, after = re.findall(r"[0-9a-f]{64}", result.stdout)
    logs = [json.loads(line) for line in re.findall(r'\{".*\}', result.stderr)]
    assert [line["sha256"] for line in logs if line["event"] == "policy_loaded"] == [after]
    assert after != before
    assert re.search(r"[1-9]\d* requests answered by the server, 0 not", result.stdout)
