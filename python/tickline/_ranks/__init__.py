"""Many ranks: each is analysed alone, and only its small answer is kept."""
