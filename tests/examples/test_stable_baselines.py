import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "stable_baselines.py"


def test_a_stock_agent_trains_and_is_judged_under_the_guards():
    done = subprocess.run([sys.executable, EXAMPLE, "paper-basic", "2048"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    costs = next(table for table in done.stdout.split("\n\n") if "\nbound " in table)
    rows = {line[:13].strip(): line[13:].split() for line in costs.splitlines()}
    assert rows["PPO"][0] == rows["bound"][0] == "0"  # with no background, every headroom is the right one
    assert rows["no control"][0] != "0"
