"""Writing Perfetto's protobuf format."""
