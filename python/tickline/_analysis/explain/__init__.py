"""What is wrong with a run, and what to change. checks/ has the rules."""
