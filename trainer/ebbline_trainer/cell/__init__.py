"""The cell's learner: a dueling double DQN."""
