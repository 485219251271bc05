"""The handset problem: links, journeys, baselines, the optimum, and how a policy is judged on them."""
