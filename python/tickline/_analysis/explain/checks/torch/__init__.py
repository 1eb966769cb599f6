"""The checks that go by torch's operators."""
