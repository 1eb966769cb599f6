"""Two traces, compared by name."""
