"""Starting and stopping an instance."""
